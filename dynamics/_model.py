"""The `Model` that every function takes."""

from __future__ import annotations

import dataclasses
import hashlib
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ._description import Description, Site, check_size, suggest
from ._files import read_file

if TYPE_CHECKING:
    import mujoco

# Compiled torch graphs name a model by its digest, and may outlive the caller's reference to it.
MODELS: dict[str, Model] = {}


def _numbers(nested: Any) -> list[float]:
    if isinstance(nested, tuple):
        return [x for item in nested for x in _numbers(item)]
    return [nested] if isinstance(nested, float) else []


@dataclass(frozen=True, repr=False)
class Model(Description):
    """A kinematic tree in MuJoCo's coordinates. Body 0 is the world, and parents come before their children."""

    _digest: str = dataclasses.field(init=False, compare=False)
    _frames: dict[str, str] = dataclasses.field(init=False, compare=False)

    def __post_init__(self) -> None:
        check_size(self.nbody, self.nv)
        text = repr((self.bodies, self.sites, self.armature, self.qpos0, self.gravity))
        if not np.isfinite(_numbers((self.bodies, self.sites, self.armature, self.qpos0, self.gravity))).all():
            raise ValueError("The model holds a NaN or an infinity; check its masses, inertias, poses and gravity.")
        object.__setattr__(self, "_digest", hashlib.sha256(text.encode()).hexdigest()[:24])
        object.__setattr__(self, "_frames", self._index_frames())
        MODELS.setdefault(self._digest, self)

    @staticmethod
    def from_mujoco(model: mujoco.MjModel) -> Model:
        """Copy the tree of a compiled MuJoCo model. Later edits to that model are not seen."""
        from ._mjcf import read_mujoco

        return Model(**vars(read_mujoco(model)))

    @staticmethod
    def from_file(path: str | os.PathLike[str], floating_base: bool | None = None) -> Model:
        """Load MJCF or URDF.

        `floating_base=True` gives the root a free joint, `False` removes it, and `None` keeps what the file says.

        From a URDF, a mimic joint follows its leader and has no coordinate, a continuous joint is one angle, meshes are
        never opened, and a link without `<inertial>` has no mass. Planar joints, loops and xacro are refused. From
        MJCF, armature is read and equalities are not applied, as in MuJoCo's mass matrix; tendon armature is refused.
        The limits are 512 bodies, 128 degrees of freedom and 32 MB a file.
        """
        try:
            return Model(**vars(read_file(path, floating_base)))
        except ValueError as error:
            raise ValueError(f"Cannot load {path}: {error}") from None

    @property
    def body_names(self) -> list[str]:
        return [body.name for body in self.bodies]

    @property
    def site_names(self) -> list[str]:
        return [site.name for site in self.sites]

    @property
    def joint_names(self) -> list[str]:
        """The joints that have coordinates, in the order of `qpos`."""
        return [joint.name for body in self.bodies for joint in body.joints if not joint.mimic]

    @property
    def mass(self) -> np.ndarray:
        """(nbody,) in kg."""
        return np.array([body.mass for body in self.bodies])

    @property
    def com(self) -> np.ndarray:
        """(nbody, 3) centres of mass in m, each in its body's frame."""
        return np.array([body.com for body in self.bodies])

    @property
    def inertia(self) -> np.ndarray:
        """(nbody, 3, 3) in kg m², about each centre of mass, in the body's axes."""
        return np.array([body.inertia for body in self.bodies]).reshape(-1, 3, 3)

    def _index_frames(self) -> dict[str, str]:
        """Bodies, then sites. A name that means two different frames needs its prefix."""
        frames = {f"body:{body.name}": i for i, body in enumerate(self.bodies) if body.name}
        frames |= {body.name: i for i, body in enumerate(self.bodies) if body.name}
        for i, site in enumerate(self.sites, self.nbody):
            if site.name:
                frames[f"site:{site.name}"] = i
                other = frames.setdefault(site.name, i)
                if other != i and site != Site(site.name, other):
                    del frames[site.name]
        return {name: str(i) for name, i in frames.items()}  # text, which torch.compile never makes dynamic

    def _frame_index(self, name: str) -> str:
        if name in self._frames:
            return self._frames[name]
        if f"site:{name}" in self._frames:
            raise ValueError(f"{name!r} is both a body and a site; write 'body:{name}' or 'site:{name}'.")
        raise ValueError(f"The model has no body or site {name!r}; {suggest(name, self._frames)}")

    def __hash__(self) -> int:
        return hash(self._digest)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.bodies, self.sites, self.armature, self.qpos0, self.gravity)

    def __repr__(self) -> str:
        return f"Model(nbody={self.nbody}, nq={self.nq}, nv={self.nv}, mass={self.mass.sum():.4g} kg)"
