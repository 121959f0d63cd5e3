"""PPO with AMP, runs and checkpoints, evaluation, comparison, and the command line."""
