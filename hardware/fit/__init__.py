"""Fitting a robot's joints, delay, motors and payload to its log."""

from .fitting import FitOptions, fit_log
from .result import Fit

__all__ = ["Fit", "FitOptions", "fit_log"]
