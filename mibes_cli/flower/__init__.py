"""Start Flower's processes, and ask them to train."""
