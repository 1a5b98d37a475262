"""Asking a model for a summary.

A `jobs.Job` is written by `notes` in the `pith` style, and by `texts` in the others. Its request is
a `fork` of the conversation's own, or holds a `transcript`. `model` is the one way to send it.
"""
