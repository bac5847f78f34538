"""The `fall` task."""
