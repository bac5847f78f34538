"""Whether a gateway's row is an emergency: the paper's own task."""

from mibes.core.registry import TaskEntry

ENTRY = TaskEntry(
    task="mibes.tasks.status.task:StatusTask",
    networks="mibes.tasks.status.networks:NETWORKS",
    simulator="mibes.tasks.radio.simulation.simulator:WardSimulator",
)
