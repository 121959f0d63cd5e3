"""The shake margin of a robot under its policy: from the Jacobian at a point of rest, or else from simulation."""

from .meter import ShakeMeter, measure_shake
from .onset import simulated_onset

__all__ = ["ShakeMeter", "measure_shake", "simulated_onset"]
