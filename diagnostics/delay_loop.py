"""A linear plant under a sampled controller whose commands arrive late, and the delay at which it starts to ring."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

LOWEST_HZ = 0.5
"""A slower mode is a drift or a sway, and no shaking."""
_GROWING = 1e-6  # 1/s; an undamped mode that the controller does not touch stays under it
_FREQUENCIES = 32
_NEAR = 0.03  # a gain this close to 1 may reach it between two frequencies
_NEGLIGIBLE = 1e-4  # about the error of float32 differences


class DelayLoop:
    """A plant `x' = A x + B u` that takes `substeps` steps of `dt` seconds for each step of its controller.

    The controller is one matrix, `[u; m'] = controller @ [x; m]`, where m is whatever it remembers: older frames, its
    last action, a hidden state. Without memory it is J C, for a policy's Jacobian J and observations C x.
    A delay is a whole number of the plant's steps.
    """

    def __init__(self, A: ArrayLike, B: ArrayLike, controller: ArrayLike, dt: float, substeps: int = 1) -> None:
        A, B, self.controller = (np.array(matrix, float) for matrix in (A, B, controller))
        if B.ndim != 2 or A.shape != (len(B), len(B)):
            raise ValueError(f"A must be (X, X) and B (X, U), not {A.shape} and {B.shape}.")
        self.states, self.commands = B.shape
        rows, columns = self.controller.shape if self.controller.ndim == 2 else (-1, -1)
        if not rows - self.commands == columns - self.states >= 0:
            raise ValueError(
                f"controller must be ({self.commands} + M, {self.states} + M), for a memory of M numbers, "
                f"not {self.controller.shape}."
            )
        if not all(np.isfinite(matrix).all() for matrix in (A, B, self.controller)):
            raise ValueError("A, B and controller must be finite.")
        if not 0 < dt < math.inf or substeps < 1:
            raise ValueError(f"dt must be above 0 and substeps at least 1, not {dt} and {substeps}.")
        self.dt, self.substeps, self.period = dt, substeps, dt * substeps
        self._transition = np.linalg.matrix_power(A, substeps)
        self._held = [np.zeros_like(B)]  # the effect of a command that acts in the last 0, 1, ... steps of a period
        for _ in range(substeps):
            self._held.append(A @ self._held[-1] + B)
        self._modes: dict[int, np.ndarray] = {}

    def matrix(self, delay: int, controller: np.ndarray | None = None) -> np.ndarray:
        """One step of the controller, on the state [x; m; the commands of the last steps, newest first]."""
        controller = self.controller if controller is None else controller
        x, u, known = self.states, self.commands, controller.shape[1]
        size = known + u * math.ceil(delay / self.substeps)
        commands = np.r_[np.pad(controller[:u], ((0, 0), (0, size - known))), np.eye(size - known, size, known)]
        matrix = np.zeros((size, size))
        matrix[:x] = self._arrivals(delay) @ commands
        matrix[:x, :x] += self._transition
        matrix[x:known, :known], matrix[known:] = controller[u:], commands[:-u]
        return matrix

    def _arrivals(self, delay: int) -> np.ndarray:
        """(X, k U) the effect on x of the present command and of those before it."""
        whole, rest = divmod(delay, self.substeps)
        newer = self._held[self.substeps - rest]
        return np.hstack([self._held[0]] * whole + [newer] + [self._held[-1] - newer] * bool(rest))

    def modes(self, delay: int) -> np.ndarray:
        """The eigenvalues z as s = ln(z) / period, one of each pair: growth in 1/s, plus i times rad/s."""
        if delay not in self._modes:
            z = np.linalg.eigvals(self.matrix(delay, self._smallest_controller)).astype(complex)
            s = np.log(z[(np.imag(z) >= 0) & (np.abs(z) > 1e-9)]) / self.period
            self._modes[delay] = s.real + 1j * np.abs(s.imag)
        return self._modes[delay]

    def worst_mode(self, delay: int) -> complex:
        """The oscillation that grows fastest, or dies most slowly."""
        modes = self.modes(delay)
        return complex(max(modes[np.imag(modes) > 2 * np.pi * LOWEST_HZ], key=np.real, default=-math.inf))

    def grows(self, delay: int) -> bool:
        return self.worst_mode(delay).real > _GROWING

    def first_growth(self, longest: int) -> int | None:
        """The shortest delay up to `longest` at which an oscillation grows, or None.

        A loop can be stable again at a longer delay, which rules out bisection, and to try each delay would take
        seconds. So the loop's frequency response says which are worth trying.
        """
        if self.grows(0):
            return 0
        stable = 0
        for delay in sorted({delay for delay in self._suspects() if 0 < delay < longest} | {longest}):
            if self.grows(delay):
                stride = 1
                while delay - stable > 1:
                    earlier, stride = max(delay - stride, (stable + delay) // 2), 2 * stride
                    stable, delay = (stable, earlier) if self.grows(earlier) else (earlier, delay)
                return delay
            stable = delay
        return None

    def _suspects(self) -> set[int]:
        """Delays near which a mode may cross the unit circle.

        A further delay of t turns the loop's gain L(w) by -w t. So a mode can only cross where an eigenvalue of L has a
        size of 1, and outwards only if that size falls with w. The eigenvalue's angle over w is then t. Sampling makes
        this exact only for whole periods, so it is done from no delay and from half a period.
        """
        lowest, highest = 2 * np.pi * LOWEST_HZ, np.pi / self.period
        plant = np.log(np.linalg.eigvals(self._transition) + 1e-300j) / self.period
        sharp = [s.imag for s in (*plant, *self.modes(0)) if lowest < s.imag < highest and -s.real < 0.15 * s.imag]
        grid = np.unique([*np.geomspace(lowest, max(highest, lowest), _FREQUENCIES), *np.multiply(sharp, 1 - 1e-6)])
        found = set()
        for start in {0, self.substeps // 2}:
            gains = self._loop_gains(grid, start)
            for steps in (math.ceil(seconds / self.dt) for seconds in _crossings(grid, gains)):
                found |= {start + steps, start + steps + 2, start + steps + -steps % self.substeps}
            if np.abs(gains[grid > highest / 2]).max(initial=0) > 0.9:  # here aliasing defeats the estimate
                found |= set(range(4 * self.substeps))
        return found

    def _loop_gains(self, frequencies: np.ndarray, delay: int) -> np.ndarray:
        """(F, U) the eigenvalues of the gain around the loop, at (F,) rad/s and a delay of less than a period."""
        x, u, controller = self.states, self.commands, self._smallest_controller
        z, newer = np.exp(1j * frequencies * self.period)[:, None, None], self._held[-1 - delay]
        plant = np.linalg.solve(z * np.eye(x) - self._transition, newer + (self._held[-1] - newer) / z)
        memory = np.linalg.solve(z * np.eye(len(controller) - u) - controller[u:, x:], controller[u:, :x] @ plant)
        return np.linalg.eigvals(controller[:u, :x] @ plant + controller[:u, x:] @ memory)

    @cached_property
    def _smallest_controller(self) -> np.ndarray:
        """The same controller, with only that part of its memory which is ever filled and can reach a command."""
        x, u = self.states, self.commands
        filled = np.flatnonzero(self.controller[u:].any(axis=1))
        controller = self.controller[np.r_[:u, u + filled]][:, np.r_[:x, x + filled]]
        basis, block = np.zeros((0, len(filled))), controller[:u, x:]
        block = block / (np.abs(block).max(initial=0) or 1)
        while block.size:
            for _ in range(2):  # once leaves too much rounding
                block = block - block @ basis.T @ basis
            _, sizes, directions = np.linalg.svd(block, full_matrices=False)
            new = directions[sizes > _NEGLIGIBLE]
            basis, block = np.r_[basis, new], new @ controller[u:, x:]
        controller = np.c_[controller[:, :x], controller[:, x:] @ basis.T]
        return np.r_[controller[:u], basis @ controller[u:]]

    def shape_and_slopes(self, delay: int, mode: complex) -> tuple[np.ndarray, np.ndarray]:
        """A mode's (X,) amplitudes in x, and the derivative of its growth by each entry of `controller`."""
        z, matrix = np.exp(mode * self.period), self.matrix(delay)
        shifted, start = (
            matrix - z * (1 + 1e-9) * np.eye(len(matrix)),
            np.random.default_rng(0).normal(size=len(matrix)),
        )
        right, left = np.linalg.solve(shifted, start), np.linalg.solve(shifted.T, start)  # inverse iteration
        x, u, known = self.states, self.commands, self.controller.shape[1]
        by_command = left[:x] @ self._arrivals(delay)[:, :u] + (left[known : known + u] if delay else 0)
        slopes = np.outer(np.r_[by_command, left[x:known]], right[:known]) / (left @ right * z * self.period)
        return np.abs(right[:x]), slopes.real


def _crossings(frequencies: np.ndarray, gains: np.ndarray) -> Iterator[float]:
    """The delays, s, that turn one of (F, U) gains onto 1 where its size falls through 1, at (F,) rad/s."""
    size = np.log(np.abs(gains) + 1e-300)
    for row, (before, after) in enumerate(pairwise(gains)):
        distance = np.abs(before[:, None] - after)
        nearest = (distance == distance.min(axis=0)) | (distance == distance.min(axis=1, keepdims=True))
        falls = (size[row, :, None] > -_NEAR) & (size[row + 1] <= np.minimum(size[row, :, None], 0))
        for first, second in np.argwhere(nearest & falls):
            share = max(size[row, first], 0) / max(size[row, first] - size[row + 1, second], 1e-9)
            angle = (np.angle(before[first]) + share * np.angle(after[second] / before[first])) % (2 * np.pi)
            yield angle / (frequencies[row] + share * (frequencies[row + 1] - frequencies[row]))
