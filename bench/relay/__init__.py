"""A model does a real coding task through real Pi, and a relay passes it each request.

That model is the player. After each compaction a fresh one takes over. The folder of a run has:

    player/       long output, which is all that a player may read
    summaries/N/  a summary request, and the reply.txt that a summarizer writes beside it
    private/      the mailbox, and at the end a copy of the project and of Pi's own files
    results.json
"""
