"""Asking a model for a summary.

`model` is the one way to a model, and `thinking` is taken out of its reply. A request is a `fork`
of the conversation's own, or holds a `transcript`, which `chunking` splits to fit a window.
`writers` has the styles without notes.
"""
