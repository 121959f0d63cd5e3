"""What the standing robot touches: the ground with its feet, and not itself."""

import mujoco
import numpy as np

from ..core.errors import InputError
from .anatomy import Leg, colliding_geoms, foot_shapes, lowest_point, posed
from .notes import Caution, listing
from .stance import sole_height
from .wheels import fit_wheel

FOOT_HEIGHT = 0.15  # in leg lengths; a shape that stands on the ground and has its centre above this is a shin


def site_name(leg: Leg) -> str:
    return f"gaitscope_{leg.name}_foot"


def check_on_its_feet(model: mujoco.MjModel, data: mujoco.MjData, legs: list[Leg], name: str) -> None:
    """Refuse a robot that rests on its base: two arms over a pedestal or wheels look like legs otherwise."""
    sole = min(sole_height(model, data, leg) for leg in legs)
    if lower := [geom for geom in colliding_geoms(model, 1) if lowest_point(model, data, geom) < sole]:
        raise InputError(
            f"{name} is no legged robot: '{model.body(model.geom_bodyid[lower[0]]).name}', a part of its base, reaches "
            "lower than its limbs. If they are legs all the same, give `feet` and `pose` in a robot YAML."
        )


def fit_foot(spec: mujoco.MjSpec, model: mujoco.MjModel, data: mujoco.MjData, leg: Leg, notes: list[str]) -> list[str]:
    """Give the leg a site in the middle of the geoms that it stands on in `data`, and return their names."""
    if leg.wheel is not None:
        note = "Wheels roll on cylinders of their own radius, in place of the file's shapes."
        if (name := fit_wheel(spec, model, data, leg, site_name(leg))) == site_name(leg) and note not in notes:
            notes.append(note)
        return [name]
    body, sole = spec.body(model.body(leg.body).name), sole_height(model, data, leg)
    geoms = []
    for geom in foot_shapes(model, leg):  # a toe may curl up a little, and still comes down in every step
        slack = 0.012 if model.body_weldid[model.geom_bodyid[geom]] == leg.body else 0.05
        geoms += [geom] * (lowest_point(model, data, geom) < sole + slack * leg.length)
    low = [geom for geom in geoms if data.geom_xpos[geom, 2] < sole + FOOT_HEIGHT * leg.length]
    names, centre = [model.geom(geom).name for geom in geoms], leg.tip
    if not geoms:
        names = [site_name(leg)]
        sphere = body.add_geom(name=names[0], type=mujoco.mjtGeom.mjGEOM_SPHERE, size=[0.04 * leg.length, 0, 0])
        sphere.pos, sphere.mass, sphere.contype, sphere.condim = leg.tip, 0, 1, 3
        notes.append(Caution(f"The {leg.name} foot has no collision shape; a sphere stands in for it."))
    elif low:
        centre = (data.geom_xpos[low].mean(axis=0) - data.xpos[leg.body]) @ data.xmat[leg.body].reshape(3, 3)
    if spec.site(site_name(leg)) is None:
        body.add_site(name=site_name(leg), pos=centre, group=5)
    return names


def replace_pairs(spec: mujoco.MjSpec, model: mujoco.MjModel, base: int, notes: list[str], mend: bool) -> None:
    """A shape that meets the file's floor by a contact pair must meet ours by its mask, and in the same way.

    Without `mend`, only shapes that have no mask change, and only in their friction.
    """
    changed, inner = set(), 0
    for pair in range(model.npair):
        geoms = np.array([model.pair_geom1[pair], model.pair_geom2[pair]])
        own = geoms[model.body_rootid[model.geom_bodyid[geoms]] == base]
        inner += len(own) == 2
        if len(own) != 1:
            continue
        geom, on_floor = spec.geom(model.geom(own[0]).name), mend and floor_pair(model, own[0]) == pair
        masked = model.geom_contype[own[0]] or model.geom_conaffinity[own[0]]
        if on_floor or not (masked or (mend and geom.name in changed)):
            geom.contype, geom.condim = geom.contype if masked else 1, int(model.pair_dim[pair])
            geom.friction = model.pair_friction[pair, [0, 2, 3]]
            changed.add(geom.name)
        if on_floor:
            geom.solref, geom.solimp, geom.priority = model.pair_solref[pair], model.pair_solimp[pair], 1
            geom.margin, geom.gap = model.pair_margin[pair], model.pair_gap[pair]
    if changed:
        notes.append(f"Contact pairs with the floor became collision masks on {listing(sorted(changed))}.")
    if inner:
        notes.append(Caution(f"Contact pairs between the robot's own shapes ({inner}) are left out; its masks decide."))


def floor_pair(model: mujoco.MjModel, geom: int) -> int | None:
    """The first contact pair between a geom and the scenery around its robot."""
    for pair in np.flatnonzero((model.pair_geom1 == geom) | (model.pair_geom2 == geom)):
        other = model.geom_bodyid[model.pair_geom1[pair] + model.pair_geom2[pair] - geom]
        if model.body_weldid[other] == 0 and model.body_rootid[other] != model.body_rootid[model.geom_bodyid[geom]]:
            return int(pair)
    return None


def exclude_overlaps(spec: mujoco.MjSpec, pose: np.ndarray, notes: list[str]) -> mujoco.MjModel:
    """The compiled model, in which bodies whose shapes overlap in the standing pose do not collide.

    Such shapes were not meant to, and would push the joints apart once evaluation turns every collision on.
    """
    model = spec.compile()
    data = posed(model, pose)
    mujoco.mj_collision(model, data)
    bodies = np.unique(np.sort(model.geom_bodyid[data.contact.geom[data.contact.dist < 0]], axis=1), axis=0)
    if not (pairs := [(model.body(first).name, model.body(second).name) for first, second in bodies]):
        return model
    for first, second in pairs:
        spec.add_exclude(bodyname1=first, bodyname2=second)
    notes.append(f"Bodies that overlap when standing do not collide: {listing([' with '.join(p) for p in pairs])}.")
    return spec.compile()


def stiffen(spec: mujoco.MjSpec, geoms: list[str]) -> None:
    """Give these geoms MuJoCo's default impedance, under which they sink by about a millimetre."""
    for name in geoms:
        spec.geom(name).solimp = mujoco.MjSpec().default.geom.solimp
