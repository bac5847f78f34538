"""Users' saved files, as they really save them."""
