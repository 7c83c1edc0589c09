"""Covariances, tests, effects, pooling and the bootstrap, written once for all models."""
