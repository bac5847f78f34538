"""Which room a tag is in, including rooms with no anchor."""

from mibes.core.registry import TaskEntry

ENTRY = TaskEntry(
    task="mibes.tasks.room.task:RoomTask",
    networks="mibes.tasks.room.networks:NETWORKS",
    simulator="mibes.tasks.radio.simulation.simulator:WardSimulator",
)
