"""A simulated ward: its floor, its radio, and residents who walk about and press their tags."""
