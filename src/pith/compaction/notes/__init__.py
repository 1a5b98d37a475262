"""The notes: numbered lines that a model writes, and that code keeps word for word.

`notebook` is the value, and `shedding` makes it fit a size. `question` asks a model for notes,
`reply` and `ids` read its answer, and `update` applies that. `writing` makes the requests, and
`stored` finds the notes that a session holds.
"""
