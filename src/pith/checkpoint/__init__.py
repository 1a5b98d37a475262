"""The checkpoint: the text that stands in for dropped history in `pith` and `extractive`.

A model judges and code keeps. Everything here states only what the session proves: it never says
what is a rule, which request is open, or whether an error was resolved.

`page` shares the cap among the sections, which come from `pins`, `notebook`, `excerpts`, `words`,
`kept` and `calls`.
"""
