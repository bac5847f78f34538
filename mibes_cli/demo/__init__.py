"""A whole ward on this machine."""
