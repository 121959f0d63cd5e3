"""The MuJoCo model that is simulated: a robot, the ground, and either quick or careful physics."""

import math
from typing import Protocol

import mujoco
import numpy as np

from . import Robot
from .gains import inverse_joint_inertia
from .physics import PhysicsConfig

GROUND = "gaitscope_ground"
CAREFUL_STEP = 0.002
_LONGEST_STEP = 1 / 150  # beyond it, contacts of the default stiffness misbehave
_GEOM_DEFAULTS = (
    *("condim", "priority", "solref", "solimp", "margin", "gap", "adhesion", "surfacevel"),
    *("type", "size", "pos", "quat", "fromto", "meshname", "material", "rgba", "group"),
)


class Ground(Protocol):
    def add_to(self, spec: mujoco.MjSpec) -> list[mujoco.MjsGeom]:
        """Add the ground's geoms to the world body, and return them."""
        ...


def careful_physics(control_rate: float, robot: Robot | None = None) -> PhysicsConfig:
    """The physics of evaluation: a step of 2 ms or what `robot` needs, the Newton solver, every collision geom on."""
    substeps = max(_substeps(control_rate, CAREFUL_STEP), stable_substeps(robot, control_rate) if robot else 1)
    return PhysicsConfig(control_rate, substeps, "all", "newton", 100, "mujoco")


def _substeps(control_rate: float, longest_step: float) -> int:
    return math.ceil(1 / (control_rate * longest_step) - 1e-9)


def stable_substeps(robot: Robot, control_rate: float) -> int:
    """The fewest physics steps per control step under which the robot's PD control and its contacts are stable.

    These and passive joints' springs are explicit, and need the eigenvalues of M^-1 (2 h kd + h^2 kp) under 4. The
    margin is for randomised gains and other poses.
    """
    mobility = inverse_joint_inertia(robot.model, robot.pose) * robot.motors.strength
    stiffness = robot.kp + robot.model.jnt_stiffness[1:] * (robot.roles == "passive")
    for substeps in range(_substeps(control_rate, _LONGEST_STEP), 100):
        step = 1 / (control_rate * substeps)
        joints = np.abs(np.linalg.eigvals(mobility * (2 * step * robot.kd + step**2 * stiffness))).max()
        if joints < 2.8 and _contacts_settle(robot.model, step):
            return substeps
    return 100


def _contacts_settle(model: mujoco.MjModel, step: float) -> bool:
    """Whether each shape's contact is stable, by the damping b and the stiffness k that MuJoCo takes from `solref`.

    A contact that is entered a step late also gains energy, and bounces for ever unless h k is under about 1.5 b.
    """
    first, second = model.geom_solref[(model.geom_contype | model.geom_conaffinity) != 0].T
    softened = not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_REFSAFE.value
    time = np.maximum(first, 2 * step if softened else 1e-9)
    damping = np.where(first > 0, 2 / time, -second)
    stiffness = np.where(first > 0, np.maximum(time * second, 1e-9) ** -2, -first)
    bounces = (step * stiffness > 1.5 * damping) & (step > 0.001)
    return bool(((2 * step * damping + step**2 * stiffness < 2.8) & ~bounces).all())


def build_scene(
    robot: Robot, physics: PhysicsConfig, ground: Ground | None = None, visuals: bool = False
) -> mujoco.MjModel:
    """The compiled MjModel. Body and joint ids are the robot's own; find geoms by name."""
    spec, option = robot.spec.copy(), robot.model.opt
    shapes = [geom for geom in spec.geoms if geom.contype or geom.conaffinity]
    feet = {name for names in robot.foot_geoms for name in names}
    reset_geom_defaults(spec)
    floors = ground.add_to(spec) if ground else [add_plane(spec)]
    for floor in floors:
        # The robot's own friction decides, since MuJoCo takes the larger of a pair's; any mask of the robot's matches.
        floor.friction, floor.contype, floor.conaffinity = [0.01, 0, 0], 2**31 - 1, 2**31 - 1
    if physics.collisions != "all":
        for geom in shapes:
            geom.contype, geom.conaffinity = int(physics.collisions == "ground" or geom.name in feet), 0
        for floor in floors:
            floor.contype = 0
    spec.option.timestep = 1 / (
        physics.control_rate * (physics.substeps or stable_substeps(robot, physics.control_rate))
    )
    spec.option.iterations = physics.solver_iterations
    spec.option.solver = mujoco.mjtSolver.mjSOL_NEWTON
    if option.integrator == mujoco.mjtIntegrator.mjINT_RK4:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    if physics.solver == "pgs":
        _use_quick_solver(spec, [geom for geom in shapes if geom.name not in feet or physics.foot_friction != "full"])
        if physics.foot_friction == "full":
            _keep_grip(spec, option.impratio, [geom for geom in shapes if geom.name in feet], robot.has_wheels)
        _drop_idle_tendons(spec, robot.model)
    if spec.equalities:
        spec.option.solver = mujoco.mjtSolver.mjSOL_NEWTON  # MuJoCo's PGS would leave loops open; the engine's does not
        _keep_stiffness(spec, option.timestep)
    spec.bodies[1].simple = False  # or MuJoCo refuses to move the base's centre of mass
    if visuals:
        _dress(spec, floors)
    else:
        # Shapes that give the bodies their mass must stay, whether they collide or not.
        spec.compiler.discardvisual = spec.compiler.inertiafromgeom != mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
        spec.visual.global_.bvactive = 0
    return spec.compile()


def add_plane(spec: mujoco.MjSpec) -> mujoco.MjsGeom:
    return spec.worldbody.add_geom(name=GROUND, type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 0.1])


def reset_geom_defaults(spec: mujoco.MjSpec) -> None:
    """The ground would inherit the robot's <default>, such as a `condim` of 1, which has no friction."""
    plain = mujoco.MjSpec()
    for key in _GEOM_DEFAULTS:
        setattr(spec.default.geom, key, getattr(plain.default.geom, key))
    spec.default.geom.alt.type = plain.default.geom.alt.type


def _use_quick_solver(spec: mujoco.MjSpec, only_sliding: list[mujoco.MjsGeom]) -> None:
    spec.option.solver, spec.option.cone = mujoco.mjtSolver.mjSOL_PGS, mujoco.mjtCone.mjCONE_PYRAMIDAL
    spec.option.impratio, spec.option.noslip_iterations = 1, 0
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND  # one robot is one island
    for geom in only_sliding:
        geom.condim = min(geom.condim, 3)


def _keep_grip(spec: mujoco.MjSpec, impratio: float, feet: list[mujoco.MjsGeom], wheels: bool) -> None:
    """Under a high impratio feet neither creep nor twist, so a push trips the robot, and turning takes more effort.

    Pyramids resist twisting and rolling less than the file's cones do. With this factor the Go1 walks and turns about
    as fast under both. They brake a fast wheel more, and with the other factor the Go2-W drives as fast under both.
    """
    spec.option.impratio = impratio
    for geom in feet:
        geom.friction[1:] *= impratio ** np.array([0.2, -0.06 if wheels else 0.2])


def _keep_stiffness(spec: mujoco.MjSpec, file_step: float) -> None:
    """Let gears and loops give as little under a load as they do at the file's own time step.

    MuJoCo lengthens a constraint's time constant t to two steps. Its compliance goes as t^2 (1 - d) / d, so a higher
    impedance d makes up for that. A stiffness that the file states directly would be unstable, and becomes a t too.
    """
    shortest = 2 * spec.option.timestep
    for equality in spec.equalities:
        first, second = equality.solref
        time = max(first, 2 * file_step) if first > 0 else max(-first, 1e-9) ** -0.5
        if time < shortest:
            equality.solref = shortest, second if first > 0 else 1
            odds = (1 / np.clip(equality.solimp[:2], mujoco.mjMINIMP, mujoco.mjMAXIMP) - 1) * (time / shortest) ** 2
            equality.solimp[:2] = np.minimum(1 / (1 + odds), mujoco.mjMAXIMP)


def _drop_idle_tendons(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Tendons that exert no force would only keep the robot from the compiled engine."""
    forces = ("limited", "stiffness", "stiffnesspoly", "damping", "dampingpoly", "frictionloss", "armature")
    if not any(getattr(model, f"tendon_{name}").any() for name in forces):
        for tendon in list(spec.tendons):
            spec.delete(tendon)


def _dress(spec: mujoco.MjSpec, floors: list[mujoco.MjsGeom]) -> None:
    kinds, patterns = mujoco.mjtTexture, mujoco.mjtBuiltin
    size = {"width": 256, "height": 256}
    sky = {"rgb1": [0.55, 0.7, 0.9], "rgb2": [1, 1, 1]}
    tiles = {"rgb1": [0.5, 0.55, 0.6], "rgb2": [0.42, 0.47, 0.52]}
    spec.add_texture(
        name="gaitscope_sky", type=kinds.mjTEXTURE_SKYBOX, builtin=patterns.mjBUILTIN_GRADIENT, **sky, **size
    )
    spec.add_texture(name=GROUND, type=kinds.mjTEXTURE_2D, builtin=patterns.mjBUILTIN_CHECKER, **tiles, **size)
    material = spec.add_material(name=GROUND, texuniform=True, texrepeat=[2, 2])
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = GROUND
    for floor in floors:
        floor.material, floor.rgba, floor.group = GROUND, [1, 1, 1, 1], 0
    if not any(geom.group < 3 for geom in spec.geoms if geom.parent.name != "world"):
        for geom in spec.geoms:  # a robot with collision shapes only, which viewers hide
            geom.group = 0
    light = spec.bodies[1].add_light(pos=[1, -1, 4], dir=[-0.25, 0.25, -1], diffuse=[0.5, 0.5, 0.5])
    light.mode = mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM
    spec.visual.headlight.ambient = [0.35, 0.35, 0.35]
    spec.visual.global_.offwidth, spec.visual.global_.offheight = 1280, 720
    spec.stat.extent = 2.0
