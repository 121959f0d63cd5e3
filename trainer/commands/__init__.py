"""One module per command. Each imports what is heavy inside `run`, after its arguments have been read."""
