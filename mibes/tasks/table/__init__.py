"""Any table with a label: numbers, categories and blanks, with two classes or more."""

from mibes.core.registry import TaskEntry

ENTRY = TaskEntry(
    task="mibes.tasks.table.task:TableTask",
    networks="mibes.tasks.table.networks:NETWORKS",
    simulator="mibes.tasks.table.simulation:TableSimulator",
)
