"""`gaitscope diagnose [RUN] LOG`: how a real robot shakes, beside its simulation, and what its port got wrong."""
