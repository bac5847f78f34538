"""Federations in this process, and the baselines that they are compared with."""
