"""Recall: search what has left the context, and open any entry or note in full.

There is no index: a scan is fast enough, and finds parts of words in any script. Text is given as
it was, credentials included, since the agent has seen it before.
"""

from pith.compaction.recall.answers import Recalled as Recalled
from pith.compaction.recall.answers import recall as recall
from pith.compaction.recall.opening import PAGE_TOKENS as PAGE_TOKENS
from pith.compaction.recall.opening import open_entry as open_entry
from pith.compaction.recall.searching import Hit as Hit
from pith.compaction.recall.searching import search as search
