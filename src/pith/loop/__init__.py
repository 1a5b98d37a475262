"""The control loop, which decides when history is summarized and when it is compacted.

    an event + the time + a frozen snapshot  ->  control.step  ->  a new state, and effects

`control` has the rules for Pi's events, and `step` the life of one job. Both change only the
`state`, and read only the `snapshot`. `trigger` has the questions that they ask of those two.
`runner` keeps the state and runs the jobs. It is the only module here that does any I/O.
"""
