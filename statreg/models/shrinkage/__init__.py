"""Penalised and component regression."""
