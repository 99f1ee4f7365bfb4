"""Work over cases: on any executor, with failures kept to their case."""
