"""The `vitals` task."""
