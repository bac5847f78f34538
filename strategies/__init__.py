"""Aggregation maths, and the Flower strategies around it."""
