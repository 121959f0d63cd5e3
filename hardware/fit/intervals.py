"""95% intervals for least squares whose errors are correlated in time. Errors are (n, k): n instants of k signals."""

import numpy as np
from scipy.special import stdtrit

_SLOW, _BLOCK = 0.1, 0.5  # s


def _block_sums(series: np.ndarray, size: int) -> np.ndarray:
    return np.add.reduceat(series, np.arange(0, len(series), max(1, size)), axis=0)


def noise_level(errors: np.ndarray, period: float) -> np.ndarray:
    """(k,) the deviation of the white noise that would average out as slowly as these errors do."""
    sums = _block_sums(errors, round(2 * _SLOW / period))
    return np.sqrt(np.maximum((sums**2).sum(axis=0), (errors**2).sum(axis=0)) / len(errors))


def model_error(errors: np.ndarray, period: float) -> np.ndarray:
    """(k,) the RMS of the part of the errors that lasts 0.1 s, beyond what chance would give."""
    lag = max(1, round(_SLOW / period))
    products = _block_sums(errors[lag:] * errors[:-lag], round(_BLOCK / period))
    chance = 3 * products.std(axis=0) * np.sqrt(len(products))
    return np.sqrt(np.maximum(products.sum(axis=0) - chance, 0) / len(errors))


def half_widths(jacobian: np.ndarray, errors: np.ndarray, prior: np.ndarray, period: float) -> np.ndarray:
    """(P,) for a (n, k, P) Jacobian and errors in units of their `noise_level`, and (P,) deviations of a prior.

    Chance is the larger of the classical covariance and of the sandwich over blocks of 0.5 s. A fault of the model
    does not average out, so the change of each value that would move the signals by the `model_error` is added.
    """
    flat, precision = jacobian.reshape(-1, len(prior)) * prior, np.eye(len(prior))
    inverse = np.linalg.inv(flat.T @ flat + precision)
    pulls = _block_sums(np.einsum("nkp,nk->np", jacobian, errors) * prior, round(_BLOCK / period)) @ inverse
    variance = np.maximum(inverse.diagonal(), (pulls**2).sum(axis=0) + (inverse**2).sum(axis=0))
    chance = stdtrit(max(len(pulls) - 1, 1), 0.975) * np.sqrt(variance) * prior
    power = (jacobian**2).mean(axis=0)
    fault = np.sqrt(model_error(errors, period) ** 2 @ power) / (power.sum(axis=0) + 1e-30)
    return np.hypot(chance, np.minimum(fault, 2 * prior))
