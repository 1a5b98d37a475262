"""The settings editor: a draft of compaction.json and the saved prompts, and menus over it."""
