"""Bytes from gateways and anchors in; sightings, windows and replies out."""
