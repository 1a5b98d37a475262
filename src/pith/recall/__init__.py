"""Recall: search what has left the context, and open any entry or note in full.

There is no index: a scan is fast enough, and finds parts of words in any script. Text is given as
it was, credentials included, since the agent has seen it before.
"""

from pith.recall.answers import recall as recall
from pith.recall.documents import PAGE_TOKENS as PAGE_TOKENS
from pith.recall.documents import open_entry as open_entry
from pith.recall.finding import Hit as Hit
from pith.recall.finding import search as search
