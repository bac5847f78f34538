"""A node's own records."""
