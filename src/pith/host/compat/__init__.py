"""What exists only so that users of the four older extensions can keep their habits."""
