"""Context compaction for the Pi coding agent."""
