"""What recorded sessions and the log say about compaction. No I/O, and no model calls."""
