"""Which room a tag is in, including rooms with no anchor."""

from mibes.core.registry import TaskEntry

ENTRY = TaskEntry(
    task="mibes.tasks.room.task:RoomTask",
    simulator="mibes.tasks.radio.simulation.simulator:WardSimulator",
)
