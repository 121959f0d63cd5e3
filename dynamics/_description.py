"""A robot as plain, immutable data: what the readers of files give, and what a `Model` is made of."""

import difflib
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

Floats: TypeAlias = tuple[float, ...]
JointKind: TypeAlias = Literal["free", "ball", "slide", "hinge"]

NQ = {"free": 7, "ball": 4, "slide": 1, "hinge": 1}
NV = {"free": 6, "ball": 3, "slide": 1, "hinge": 1}
NO_ROTATION = (1.0, 0.0, 0.0, 0.0)
MAX_BODIES = 512
MAX_DOFS = 128


class Joint(NamedTuple):
    """A hinge or slide moves by `multiplier * qpos[qpos_index] + offset`. A mimic joint has its leader's indices."""

    name: str
    kind: JointKind
    qpos_index: int
    dof_index: int
    axis: Floats = (0.0, 0.0, 1.0)
    anchor: Floats = (0.0, 0.0, 0.0)
    multiplier: float = 1.0
    offset: float = 0.0
    mimic: bool = False


class Body(NamedTuple):
    """`pos` and `quat` are in the parent's frame; `com` and the row-major `inertia` about it in the body's."""

    name: str
    parent: int
    pos: Floats = (0.0, 0.0, 0.0)
    quat: Floats = NO_ROTATION
    joints: tuple[Joint, ...] = ()
    mass: float = 0.0
    com: Floats = (0.0, 0.0, 0.0)
    inertia: Floats = (0.0,) * 9


class Site(NamedTuple):
    name: str
    body: int
    pos: Floats = (0.0, 0.0, 0.0)
    quat: Floats = NO_ROTATION


def suggest(name: str, valid: Any) -> str:
    """The end of a message about an unknown name."""
    names = list(valid)
    if nearest := difflib.get_close_matches(str(name), names, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"there are {', '.join(map(repr, names[:12])) or 'none'}{' and more' * (len(names) > 12)}."


def check_size(bodies: int, dofs: int) -> None:
    """Straight-line code grows with the model, and so does the time to compile it."""
    for count, limit, what in ((bodies, MAX_BODIES, "bodies"), (dofs, MAX_DOFS, "degrees of freedom")):
        if count > limit:
            raise ValueError(
                f"The model has {count} {what} and the limit is {limit}; load the robot without its scene."
            )


@dataclass(frozen=True)
class Description:
    bodies: tuple[Body, ...]
    sites: tuple[Site, ...]
    armature: Floats
    qpos0: Floats
    gravity: Floats = (0.0, 0.0, -9.81)

    @property
    def nq(self) -> int:
        return len(self.qpos0)

    @property
    def nv(self) -> int:
        return len(self.armature)

    @property
    def nbody(self) -> int:
        return len(self.bodies)
