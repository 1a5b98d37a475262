"""The notes: numbered lines that a model writes, and that code keeps word for word.

`notebook` is the value, `reply` reads a model's answer into it, `question` asks for that answer,
`writing` makes the requests, and `stored` finds the notes that a session holds.
"""
