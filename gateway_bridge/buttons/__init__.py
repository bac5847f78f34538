"""Bought buttons: which there are, what their adverts mean, and pairing them."""
