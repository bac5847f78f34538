"""The zone node: its intake and its Flower ClientApp."""
