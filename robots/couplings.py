"""Joints that do not move on their own: closed loops, gears and mimics. Training needs a tree with a motor a joint."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import mujoco
import numpy as np

from ..core.errors import InputError
from .anatomy import Leg, lineage

_ADVICE = "Linkages and gears in the legs are out of scope; model each as the joint that it moves, with a motor on it."


@dataclass(frozen=True)
class Coupling:
    text: str  # such as "a closed loop between 'rod' and 'head'"
    locked: list[str]  # the joints that are locked for it
    bodies: list[str]  # the bodies of all the joints that take part


def tendon_bodies(model: mujoco.MjModel, tendon: int) -> np.ndarray:
    """The bodies of the sites that a tendon passes; none for a fixed tendon."""
    return model.site_bodyid[_wrapped(model, tendon, mujoco.mjtWrap.mjWRAP_SITE)]


def find_couplings(model: mujoco.MjModel, base: int, mend: bool) -> list[Coupling]:
    """Those within the tree of `base`. A tie to the world is a hoist, and does not count.

    Without `mend`, a gear is only its follower, and a tendon couples only through an equality.
    """
    kinds, found = mujoco.mjtEq, []

    def add(text: str, locked: list[int], others: tuple[int, ...] = ()) -> None:
        bodies = model.jnt_bodyid[[*locked, *others]]
        if locked and (model.body_rootid[bodies] == base).all() and base not in bodies:
            found.append(Coupling(text, [model.joint(j).name for j in locked], [model.body(b).name for b in bodies]))

    def add_tendons(tendons: list[int]) -> None:
        fixed = [int(joint) for tendon in tendons for joint in _wrapped(model, tendon, mujoco.mjtWrap.mjWRAP_JOINT)]
        joints = fixed + [joint for tendon in tendons for joint in _between(model, tendon_bodies(model, tendon))]
        add(f"joints coupled by tendons ({', '.join(repr(model.joint(joint).name) for joint in joints[:2])})", joints)

    for index in np.flatnonzero(model.eq_active0):
        kind, ends = kinds(model.eq_type[index]), [int(model.eq_obj1id[index]), int(model.eq_obj2id[index])]
        if kind == kinds.mjEQ_JOINT and ends[1] < 0:
            add(f"a joint, '{model.joint(ends[0]).name}', that an equality holds still", ends[:1])
        elif kind == kinds.mjEQ_JOINT:
            follower, leader = (model.joint(joint).name for joint in ends)
            add(f"a gear or mimic joint, '{follower}', that follows '{leader}'", ends[:1], (ends[1],) * mend)
        elif kind in (kinds.mjEQ_CONNECT, kinds.mjEQ_WELD):
            bodies = model.site_bodyid[ends] if model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE.value else ends
            if (model.body_rootid[bodies] == base).all():
                first, second = (model.body(body).name for body in bodies)
                add(f"a closed loop between '{first}' and '{second}'", _between(model, np.array(bodies)))
        elif kind == kinds.mjEQ_TENDON:
            add_tendons([tendon for tendon in ends if tendon >= 0])
    for tendon in np.flatnonzero(model.tendon_limited).tolist() if mend else ():
        play = 0.002 if len(tendon_bodies(model, tendon)) else 0.1  # m for a rod, rad for a gear
        if np.ptp(model.tendon_range[tendon]) <= play:
            add_tendons([tendon])
    return found


def refuse_coupled_legs(model: mujoco.MjModel, legs: list[Leg], couplings: list[Coupling], name: str) -> None:
    """`model` is the robot with the couplings' joints locked. Those in its arms, neck or spine may stay so."""
    carried = [lineage(model, leg.body) for leg in legs]
    jointed = {model.jnt_bodyid[joint + 1] for leg in legs for joint in leg.joints}
    for coupling in couplings:
        for body in (model.body(body).id for body in coupling.bodies):
            if model.body_weldid[body] in jointed or sum(body in bodies for bodies in carried) == 1:
                raise InputError(
                    f"{name} is no legged robot that gaitscope can train: a limb taken for a leg has {coupling.text}. "
                    + _ADVICE
                )


@contextmanager
def blaming_couplings(couplings: list[Coupling]) -> Iterator[None]:
    """Adds to the error for a robot whose legs were not found that they may have been locked."""
    try:
        yield
    except InputError as error:
        if not couplings:
            raise
        raise InputError(
            f"{error} It also has {couplings[0].text}, which was locked before the search. {_ADVICE}"
        ) from None


def _wrapped(model: mujoco.MjModel, tendon: int, kind: mujoco.mjtWrap) -> np.ndarray:
    path = slice(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
    return model.wrap_objid[path][model.wrap_type[path] == kind.value]


def _between(model: mujoco.MjModel, bodies: np.ndarray) -> list[int]:
    """The joints that move some of `bodies` against the others."""
    lines = [lineage(model, body) for body in bodies] or [set()]
    return np.flatnonzero(np.isin(model.jnt_bodyid, list(set.union(*lines) - set.intersection(*lines)))).tolist()
