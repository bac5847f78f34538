"""The `mibes` command, and the processes it starts and stops."""

PACKAGES = ("client_app", "gateway_bridge", "mibes", "mibes_cli", "mibes_lab", "server_app", "strategies")
