"""Missing data: patterns and chained equations."""
