"""Table values and a writer for each format."""
