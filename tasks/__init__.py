"""gaitscope."""
