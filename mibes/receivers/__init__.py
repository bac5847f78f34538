"""Receivers other than our own anchors, and what the raw adverts that they hear mean."""
