"""Which room a tag is in, including rooms with no anchor."""
