"""The node's daemon: it stores deliveries, scores live, and relays an anchor."""
