"""Config files resolved into one `Policy`; saved prompts; safe writes."""
