"""Reports of training runs: their charts, tables and leak audit."""
