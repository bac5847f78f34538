"""The tasks that come with MIBES. Each is found through the entry point `mibes.tasks`, as a plug-in is."""
