"""The GPU preview, apart from the graphics API that runs it."""
