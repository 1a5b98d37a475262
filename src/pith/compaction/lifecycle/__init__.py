"""The life of a compaction, from the decision to start a job until its entry is saved.

`machine` has the states and the one function that changes them. `events` is what it is told,
`effects` what it asks for, and `facts` what it may look up. `trigger` says when to tell it to
prepare or to compact, and `runner` keeps its state and runs its jobs.
"""
