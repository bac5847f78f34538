"""Tools for the laptop: a simulated ward, replay, in-process training and reports."""
