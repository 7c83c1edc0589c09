"""Additive models and local regression."""
