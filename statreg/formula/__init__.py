"""From formula text to a design."""
