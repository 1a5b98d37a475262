"""What `/pith` shows: as a page of Markdown in Pi's terminal, and as plain text elsewhere."""
