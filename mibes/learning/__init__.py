"""The task interface, and all that describes a run or a model. Nothing here imports torch."""
