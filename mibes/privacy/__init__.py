"""Masks, noise and accounting. docs/privacy.md says what they protect, and against whom."""

FEWEST_NODES = 3  # in a masked total. With two, each could work out the other's answer from it
