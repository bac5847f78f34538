"""Each zone's records on their way from the bridge to its store."""
