"""Marginal means, contrasts, slopes and curves: each is a weighted sum of predictions."""
