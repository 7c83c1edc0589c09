"""A file for each model kind."""
