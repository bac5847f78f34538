"""The `door` task."""
