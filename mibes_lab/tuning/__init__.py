"""`mibes tune`: a search for a task's settings."""
