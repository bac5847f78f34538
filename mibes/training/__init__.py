"""The torch code: a network, a node's round, and export."""
