"""The alarm engine. Only `journal` and `requests` touch the disk; the rest is handed the time."""
