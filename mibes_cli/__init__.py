"""The `mibes` command, and the processes it starts and stops."""
