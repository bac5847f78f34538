"""What a run leaves behind: its account, its model, and the versions that a site keeps and shares."""
