"""A simulated building, its radio, and residents who walk through it."""
