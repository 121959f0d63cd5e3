"""The older versions of a run's formats, one module for each. Nothing else in the store knows of them."""
