"""Real Pi, a scripted model server, and the means to drive both. Pi itself is never mocked."""
