"""How the roles reach one another, and what they say."""
