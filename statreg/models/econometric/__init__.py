"""Absorbed effects, panels and instruments."""
