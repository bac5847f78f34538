"""Turn a site into a kit for each of its machines."""
