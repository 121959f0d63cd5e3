"""Which models the engine can step, and which of their geoms touch the ground."""

import mujoco
import numpy as np

_Disable, _Enable, _Geom = mujoco.mjtDisableBit, mujoco.mjtEnableBit, mujoco.mjtGeom
_SHAPES = (_Geom.mjGEOM_SPHERE, _Geom.mjGEOM_CAPSULE, _Geom.mjGEOM_BOX, _Geom.mjGEOM_CYLINDER, _Geom.mjGEOM_MESH)
_NEEDED = ("CONSTRAINT", "FRICTIONLOSS", "LIMIT", "CONTACT", "SPRING", "DAMPER", "GRAVITY", "REFSAFE", "EQUALITY")
_HARMLESS = int(_Enable.mjENBL_ENERGY) | int(_Enable.mjENBL_FWDINV) | int(_Enable.mjENBL_INVDISCRETE)


class Unsupported(ValueError):
    """The model has something that the compiled engine does not simulate."""

    def __str__(self) -> str:
        return f"the compiled engine does not support {self.args[0]}"


def check_model(model: mujoco.MjModel) -> None:
    """Raise `Unsupported` rather than leave out anything that would change the motion."""
    option, joints = model.opt, model.jnt_type
    free = joints == int(mujoco.mjtJoint.mjJNT_FREE)
    if not free[:1].any() or model.ntree != 1:
        raise Unsupported("a model that is not one robot on a free joint")
    features = {
        "ball joints": (joints == int(mujoco.mjtJoint.mjJNT_BALL)).any(),
        "tendons": model.ntendon,
        "explicit contact pairs": model.npair,
        "flexes": model.nflex,
        "plugins": model.nplugin,
        "mocap bodies": model.nmocap,
        "an integrator other than Euler": option.integrator != mujoco.mjtIntegrator.mjINT_EULER,
        "elliptic friction cones": option.cone != mujoco.mjtCone.mjCONE_PYRAMIDAL,
        "the noslip solver": option.noslip_iterations,
        "other rules for mixing contact parameters than the default": option.fricmix or option.solmix,
        "fluid forces": option.density or option.viscosity,
        "gravity compensation": model.body_gravcomp.any(),
        "adhesion": model.geom_adhesion.any(),
        "moving surfaces": model.geom_surfacevel.any(),
        "nonlinear springs or dampers": model.jnt_stiffnesspoly.any() or model.dof_dampingpoly.any() or model.nplastic,
        "a spring or friction in the free joint": model.jnt_stiffness[0] or model.dof_frictionloss[:6].any(),
        "actuators other than plain motors": model.actuator_biastype.any()
        or model.actuator_damping.any()
        or model.actuator_dampingpoly.any()
        or model.actuator_armature.any(),
    }
    for name in _NEEDED:
        features[f"disabling {name.lower()}"] = option.disableflags & int(getattr(_Disable, f"mjDSBL_{name}"))
    for name, bit in _Enable.__members__.items():
        if name.startswith("mjENBL_"):
            features[f"the {name[7:].lower()} flag"] = option.enableflags & int(bit) & ~_HARMLESS
    for feature, present in features.items():
        if present:
            raise Unsupported(feature)


def ground_contacts(model: mujoco.MjModel) -> tuple[int | None, np.ndarray]:
    """The ground's geom, if anything collides, and the geoms that collide with it."""
    geoms = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
    bodies = model.geom_bodyid[geoms]
    weld = model.body_weldid[bodies]
    pairs = (model.geom_contype[geoms, None] & model.geom_conaffinity[geoms] != 0) & (weld[:, None] != weld)
    filtered = np.isin((bodies[:, None] << 16) + bodies, model.exclude_signature)
    if not model.opt.disableflags & int(_Disable.mjDSBL_FILTERPARENT):
        filtered |= (model.body_weldid[model.body_parentid[weld], None] == weld) & (weld != 0)
    pairs = (pairs | pairs.T) & ~(filtered | filtered.T)

    if len(own := np.argwhere(pairs & (weld[:, None] != 0) & (weld != 0))):
        first, second = (_name(model, geom) for geom in geoms[own[0]])
        raise Unsupported(f"self-collision, as between {first} and {second}")
    ground, shapes = geoms[pairs.any(axis=1) & (weld == 0)], geoms[pairs.any(axis=1) & (weld != 0)]
    if not len(ground):
        return None, shapes
    if len(ground) > 1 or model.geom_type[ground[0]] not in (int(_Geom.mjGEOM_PLANE), int(_Geom.mjGEOM_HFIELD)):
        raise Unsupported("a ground that is not one plane or one height field")
    for geom in shapes:
        if (kind := _Geom(model.geom_type[geom])) not in _SHAPES:
            raise Unsupported(f"colliding {kind.name[7:].lower()} shapes, such as {_name(model, geom)}")
    # Bodies take turns, as the solver is quicker when a contact need not wait for one on the same limb.
    turn = np.arange(len(shapes)) - np.searchsorted(model.geom_bodyid[shapes], model.geom_bodyid[shapes])
    return int(ground[0]), shapes[np.argsort(turn, kind="stable")]


def _name(model: mujoco.MjModel, geom: int) -> str:
    return f"geom {model.geom(geom).name or int(geom)!r}"
