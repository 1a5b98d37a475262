"""Pi's session format: typed entries, branches, the projection, token estimates and cut points."""
