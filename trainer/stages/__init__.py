"""Training in stages: a new run that starts from another's weights, or is taught by its policy."""
