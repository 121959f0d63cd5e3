"""The observation vector: terms, scaled and with noise, over some steps of history."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import as_rows
from ..core.errors import InputError, unknown
from .sensors import SensorErrors
from .state import State
from .terms.observations import OBSERVATIONS, Mirror, Mirrors
from .terms.user_terms import instantiate


class Observer:
    """An observation vector: the terms without history, then a frame of the other terms per step, newest first."""

    def __init__(
        self,
        names: Sequence[str],
        state: State,
        history: int = 1,
        noise: float = 0.0,
        modules: Sequence[str] = (),
        errors: SensorErrors | None = None,
    ) -> None:
        if strangers := [name for name in names if name not in OBSERVATIONS]:
            raise unknown("observation", strangers[0], OBSERVATIONS)
        terms = {name: OBSERVATIONS.find(name, modules) for name in names}
        known = {"gyro": errors.gyro, "gravity": errors.gravity, "joint_pos": errors.joint_pos} if errors else {}
        self.errors: dict[str, Callable[[np.ndarray], np.ndarray]] = {
            name: error for name, error in known.items() if terms.get(name) is OBSERVATIONS[name]
        }
        if not state.task.scales_observations:
            terms = {name: replace(term, scale=1.0) for name, term in terms.items()}
        readers = {name: instantiate(term.read, state) for name, term in terms.items()}
        values = {name: read(state) for name, read in readers.items()}
        for name, value in values.items():
            if np.ndim(value) != 2 or len(value) != len(state.qpos):
                raise InputError(f"observation '{name}' must return an (environments, k) array, not {np.shape(value)}.")
        present = sorted((name for name in values if values[name].shape[1]), key=lambda n: terms[n].history)
        if not present:
            raise InputError(f"the observations {list(names)} are empty; list at least one that is present.")
        self.terms = {name: terms[name] for name in present}
        self.readers = {name: readers[name] for name in present}
        self.sizes = {name: values[name].shape[1] for name in present}
        self.history = history
        repeats = list(self.sizes.values())
        self._scale = np.repeat([term.scale for term in self.terms.values()], repeats).astype(np.float32)
        self._noise = np.repeat([2 * noise * t.noise * t.scale for t in self.terms.values()], repeats).astype(
            np.float32
        )
        self._noisy = bool(self._noise.any())
        self._frame = sum(size for name, size in self.sizes.items() if self.terms[name].history)
        self._fixed = len(self._scale) - self._frame
        self.size = self._fixed + history * self._frame

    def distort(self, name: str, error: Callable[[np.ndarray], np.ndarray]) -> None:
        """From now on the term's values, if it is observed, go through `error`, once a step."""
        if name in self.terms:
            self.errors[name] = error

    def read(self, state: State) -> np.ndarray:
        """(N, k) every term once, scaled, in a new row-major array."""
        values = {name: read(state) for name, read in self.readers.items()}
        values |= {name: error(values[name]) for name, error in self.errors.items()}
        return as_rows(list(values.values()), self._scale)

    def advance(self, previous: np.ndarray, state: State, rng: np.random.Generator) -> np.ndarray:
        """A new (N, size) vector after `previous`, with noise. A new episode's history repeats the present."""
        values = self.read(state)
        if self._noisy:
            noise = rng.random(values.shape, np.float32)
            noise -= 0.5
            noise *= self._noise
            values += noise
        stacked = np.concatenate([values, previous[:, self._fixed : self.size - self._frame]], axis=1)
        frames, fresh = stacked[:, self._fixed :].reshape(len(values), self.history, self._frame), state.steps == 0
        frames[fresh] = values[fresh, None, self._fixed :]
        return stacked

    def columns(self) -> dict[str, np.ndarray]:
        """Per term, its (frames, k) columns in the vector, newest frame first."""
        columns, start = {}, 0
        for name, size in self.sizes.items():
            frames = np.arange(self.history if self.terms[name].history else 1)
            columns[name] = start + np.arange(size) + self._frame * frames[:, None]
            start += size
        return columns

    def mirror(self, mirrors: Mirrors) -> Mirror:
        source, sign = np.zeros(self.size, np.int64), np.zeros(self.size, np.float32)
        for name, columns in self.columns().items():
            if (mirror := (of := self.terms[name].mirror) and of(mirrors)) is None:
                raise InputError(f"observation '{name}' has no `mirror`; give it one, or set network.mirror=false.")
            own_source, own_sign = mirror
            if not len(own_source) == len(own_sign) == self.sizes[name]:
                raise InputError(f"the `mirror` of observation '{name}' must have {self.sizes[name]} entries.")
            source[columns], sign[columns] = columns[:, own_source], own_sign
        return source, sign
