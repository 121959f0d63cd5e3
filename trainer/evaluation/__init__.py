"""Tests of a policy or a robot, under careful physics."""
