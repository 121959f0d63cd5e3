"""Observation and reward terms: NumPy functions of a `State`."""
