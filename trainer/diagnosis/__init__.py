"""`gaitscope diagnose`: the checkpoints of a run, or a policy trained elsewhere."""
