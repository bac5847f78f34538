"""Which room each tag is in, and which side of each door."""
