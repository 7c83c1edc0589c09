"""Summaries, model tables and the HTML report."""
