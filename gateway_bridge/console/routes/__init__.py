"""The console's addresses, with a module for each page or job."""
