"""Which side of a door a tag is on."""

from mibes.core.registry import TaskEntry

ENTRY = TaskEntry(
    task="mibes.tasks.door.task:DoorTask",
    networks="mibes.tasks.door.networks:NETWORKS",
    simulator="mibes.tasks.radio.simulation.simulator:ExitSimulator",
)
