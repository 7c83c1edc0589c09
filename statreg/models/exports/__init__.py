"""Fits as other libraries' own objects."""
