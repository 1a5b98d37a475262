"""Four config formats resolved into one `Policy`; saved prompts; safe writes."""
