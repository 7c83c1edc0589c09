"""Files, tables in memory, bundled data and the model archive."""
