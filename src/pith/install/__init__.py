"""The two ways in which Pith gets into Pi: a loader, or a Pi package with its own environment."""
