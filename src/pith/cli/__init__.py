"""The `pith` command."""
