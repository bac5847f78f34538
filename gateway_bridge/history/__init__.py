"""Past calls, and how long they waited."""
