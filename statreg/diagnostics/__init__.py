"""Influence, collinearity and residual tests."""
