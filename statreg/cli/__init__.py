"""The `statreg` command."""
