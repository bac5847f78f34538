"""Whether an impact at the wrist was a fall."""

from mibes.core.registry import TaskEntry

ENTRY = TaskEntry(
    task="mibes.tasks.fall.task:FallTask",
    networks="mibes.tasks.fall.networks:NETWORKS",
    tables="mibes.tasks.fall.store:Clips",
    live="mibes.tasks.fall.live:LiveFalls",
    simulator="mibes.tasks.fall.simulation:FallSimulator",
    can_be_missed=True,
)
