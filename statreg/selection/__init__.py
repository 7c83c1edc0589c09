"""Validation, tuning and the selection of terms."""
