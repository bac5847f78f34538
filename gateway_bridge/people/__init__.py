"""Residents: who they are, which tag each wears, and their records across the site."""
