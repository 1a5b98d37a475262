"""When and how to compact. No I/O: a model is reached only through a `Summarizer`."""
