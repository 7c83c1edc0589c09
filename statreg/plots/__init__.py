"""Drawing, from plain values."""
