"""Joints that do not move on their own: closed loops, gears and mimics. Those in legs are kept, the rest locked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import mujoco
import numpy as np

from ..core.errors import InputError
from .actuators import joint_actuators
from .anatomy import Leg, colliding_geoms, equality_bodies, joints_between, lineage

_ADVICE = (
    "A leg may have gears, mimic joints, and loops that a `connect` or a `weld` closes, with none of their joints "
    "locked. Write it as one of those, or as the joint that it moves, with a motor on it."
)


@dataclass(frozen=True)
class Coupling:
    text: str  # such as "a closed loop between 'rod' and 'head'"
    locked: list[str]  # the joints that are locked for it, unless it is kept
    bodies: list[str]  # the bodies of all the joints that take part
    equality: int | None = None  # its number in the file, if it is of a kind that can be kept
    followers: tuple[str, ...] = ()  # the joints that are passive if it is


def tendon_bodies(model: mujoco.MjModel, tendon: int) -> np.ndarray:
    """The bodies of the sites that a tendon passes; none for a fixed tendon."""
    return model.site_bodyid[_wrapped(model, tendon, mujoco.mjtWrap.mjWRAP_SITE)]


def find_couplings(model: mujoco.MjModel, base: int, mend: bool, passive: Sequence[str] = ()) -> list[Coupling]:
    """Those within the tree of `base`. A tie to the world is a hoist, and does not count.

    Without `mend`, a gear is only its follower, and a tendon couples only through an equality. The joints
    in `passive` have no motor even in a file without actuators.
    """
    kinds, found, driven = mujoco.mjtEq, [], {joint for _, joint, _ in joint_actuators(model)}

    def add(
        text: str,
        locked: list[int],
        others: tuple[int, ...] = (),
        equality: int | None = None,
        followers: Sequence[int] = (),
    ) -> None:
        bodies = model.jnt_bodyid[[*locked, *others]]
        if locked and (model.body_rootid[bodies] == base).all() and base not in bodies:
            names, idle = ([model.joint(joint).name for joint in joints] for joints in (locked, followers))
            found.append(Coupling(text, names, [model.body(body).name for body in bodies], equality, tuple(idle)))

    def add_tendons(tendons: list[int]) -> None:
        fixed = [int(joint) for tendon in tendons for joint in _wrapped(model, tendon, mujoco.mjtWrap.mjWRAP_JOINT)]
        joints = fixed + [joint for tendon in tendons for joint in joints_between(model, tendon_bodies(model, tendon))]
        add(f"joints coupled by tendons ({', '.join(repr(model.joint(joint).name) for joint in joints[:2])})", joints)

    for index in np.flatnonzero(model.eq_active0).tolist():
        kind, ends = kinds(model.eq_type[index]), [int(model.eq_obj1id[index]), int(model.eq_obj2id[index])]
        if kind == kinds.mjEQ_JOINT and ends[1] < 0:
            add(f"a joint, '{model.joint(ends[0]).name}', that an equality holds still", ends[:1])
        elif kind == kinds.mjEQ_JOINT:
            follower, leader = (model.joint(joint).name for joint in ends)
            idle = ends[1:] if ends[0] in driven and ends[1] not in driven else ends[:1]
            locked = ends if mend and _is_pinion(model, ends[1]) else ends[:1]  # it would be a motor that moves nothing
            add(f"a gear or mimic joint, '{follower}', that follows '{leader}'", locked, (ends[1],) * mend, index, idle)
        elif kind in (kinds.mjEQ_CONNECT, kinds.mjEQ_WELD):
            bodies = equality_bodies(model, index)
            if (model.body_rootid[bodies] == base).all():
                first, second = (model.body(body).name for body in bodies)
                joints = joints_between(model, bodies)
                idle = [
                    joint for joint in joints if (driven and joint not in driven) or model.joint(joint).name in passive
                ]
                add(f"a closed loop between '{first}' and '{second}'", joints, (), index, idle)
        elif kind == kinds.mjEQ_TENDON:
            add_tendons([tendon for tendon in ends if tendon >= 0])
    for tendon in np.flatnonzero(model.tendon_limited).tolist() if mend else ():
        play = 0.002 if len(tendon_bodies(model, tendon)) else 0.1  # m for a rod, rad for a gear
        if np.ptp(model.tendon_range[tendon]) <= play:
            add_tendons([tendon])
    return found


def in_legs(model: mujoco.MjModel, legs: list[Leg], couplings: list[Coupling]) -> list[Coupling]:
    """Those of the couplings that are part of a leg, and not of the arms, neck or spine."""
    carried = [lineage(model, leg.body) for leg in legs]
    jointed = {model.jnt_bodyid[joint + 1] for leg in legs for joint in leg.joints}

    def belongs(body: int) -> bool:
        return model.body_weldid[body] in jointed or sum(body in bodies for bodies in carried) == 1

    return [coupling for coupling in couplings if any(belongs(model.body(body).id) for body in coupling.bodies)]


def refuse_locked_legs(model: mujoco.MjModel, legs: list[Leg], couplings: list[Coupling], name: str) -> None:
    """`model` is the robot with the joints of these couplings locked."""
    if locked := in_legs(model, legs, couplings):
        raise InputError(
            f"{name} is no legged robot that gaitscope can train: a limb taken for a leg has {locked[0].text}. "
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


def _is_pinion(model: mujoco.MjModel, joint: int) -> bool:
    """Whether a joint turns one body alone, which touches nothing."""
    body = model.jnt_bodyid[joint]
    return body not in model.body_parentid and not len(colliding_geoms(model, body))


def _wrapped(model: mujoco.MjModel, tendon: int, kind: mujoco.mjtWrap) -> np.ndarray:
    path = slice(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
    return model.wrap_objid[path][model.wrap_type[path] == kind.value]
