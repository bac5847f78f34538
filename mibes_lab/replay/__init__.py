"""Play saved or simulated data to a running site."""
