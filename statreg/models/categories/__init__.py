"""Models of a categorical response."""
