"""An example task: does the wearer of a skin patch have a fever?"""

from mibes.core.registry import TaskEntry

ENTRY = TaskEntry(
    task="mibes_fever.task:FeverTask",
    tables="mibes_fever.store:Readings",
    live="mibes_fever.live:LiveFever",
    simulator="mibes_fever.simulation:FeverSimulator",
)
