"""Recall: search what has left the context, and open any entry or note in full.

There is no index: a scan is fast enough, and finds parts of words in any script. Text is given as
it was, credentials included, since the agent has seen it before.
"""
