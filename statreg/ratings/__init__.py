"""Tools for ratings and votes."""
