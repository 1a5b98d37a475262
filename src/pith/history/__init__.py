"""Recall beyond one session. Pith keeps no store and no index, and reads Pi's files each time.

`folders` lists the sessions, and `origin` follows one back to those that it came from. `hidden`
carries what was forgotten or redacted to every copy, and `sieve` spares most files a reading.
`reach` puts these together for recall.
"""
