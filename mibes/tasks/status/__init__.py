"""The paper's classifier of the button bit: kept for replication, and used by no alarm."""
