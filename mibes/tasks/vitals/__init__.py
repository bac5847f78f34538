"""Whether an ICU patient is within six hours of sepsis."""

from mibes.core.registry import TaskEntry

ENTRY = TaskEntry(
    task="mibes.tasks.vitals.task:VitalsTask",
    networks="mibes.tasks.vitals.networks:NETWORKS",
    tables="mibes.tasks.vitals.store:Patients",
    live="mibes.tasks.vitals.live:LiveVitals",
    simulator="mibes.tasks.vitals.simulation:VitalsSimulator",
)
