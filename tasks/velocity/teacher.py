"""A model-based controller that follows reference clips. It sees the true state, and only serves to be imitated."""

from dataclasses import dataclass

import numpy as np

from ...motion import MotionLibrary
from ...motion.ik import contact_jacobian
from ...robots import Robot
from ...robots.gains import GRAVITY
from ..environment import Env
from ..state import STANDING_COMMAND

_STOPS_A_SECOND, _CALM, _UPSET = 0.5, 0.04, 0.16  # the speeds are in units of sqrt(g height)
_CHASED = 0.17  # the largest error in forward speed that wheels chase, in those units; more would tip the robot
_SOLE = 0.11  # how far a biped's centre of pressure may move, in leg lengths


@dataclass(frozen=True)
class _Gains:
    """The teacher's feedback gains, in units of the robot's weight, its height, and the time sqrt(height / g)."""

    speed: float  # force per velocity error
    tilt: float  # torque per tilt
    spin: float  # torque per angular velocity error
    reach: float  # shift of a swinging foot per velocity error


_STABLE, _BALANCING = _Gains(0.5, 1.0, 0.5, 0.2), _Gains(1.0, 0.7, 0.2, 0.8)  # on more legs than two, and on two


def _base_error(gravity: np.ndarray, angular: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """(B, 9) velocity, small-angle tilt and spin of the base, in its own frame."""
    return np.concatenate([linear, gravity[:, 1::-1] * [-1, 1], np.zeros_like(gravity[:, :1]), angular], axis=1)


def _has_soles(robot: Robot) -> bool:
    return robot.is_biped and not robot.has_wheels


def _spin_per_speed(robot: Robot, jacobian: np.ndarray) -> np.ndarray:
    """(J,) how fast each driven wheel turns at a forward speed of 1 m/s; 0 for the other joints."""
    spin, wheels = np.zeros(len(robot.pose)), robot.wheel_joints
    spin[wheels] = -1 / jacobian[0, :, 0, 6 + wheels].sum(axis=1)
    return spin


def _balance_on_wheels(robot: Robot, spin: np.ndarray) -> np.ndarray:
    """(J, 9) feedback by which two wheels run under a robot that leans, or that is faster than it should be.

    Their speed over the ground is v + rate * height * (lean - wanted lean), and the wanted lean is against the error
    in v. That makes the inverted pendulum's response s² + rate s + 1.5 g / height.
    """
    return np.outer(robot.kd * spin, [2.5, 0, 0, 0, 2.5 * np.sqrt(GRAVITY * robot.height), 0, 0, 0, 0])


def _torque_by_wrench(robot: Robot, jacobian: np.ndarray, down: np.ndarray) -> np.ndarray:
    """(F, J, 6) joint torques that make the feet that are down put a wrench on the base, by least squares."""
    length = robot.legs[0].length
    leverage = np.r_[np.ones(3), np.full(3, _SOLE * length * _has_soles(robot))]  # a point foot has none
    contacts = (jacobian * (down[..., None] * leverage)[..., None]).reshape(len(down), -1, jacobian.shape[-1])
    weights = np.r_[np.ones(3), np.full(3, 2 / length)]
    base = contacts[..., :6] * weights
    return -contacts[..., 6:].mT @ base @ (np.linalg.inv(base.mT @ base + 0.01 * np.eye(6)) * weights)


def _torque_by_foot_shift(robot: Robot, jacobian: np.ndarray, down: np.ndarray) -> np.ndarray:
    """(F, J, feet, 3) what to add to the joints' PD torque to move a swinging foot by a metre."""
    gain = np.zeros((len(down), len(robot.pose), len(robot.legs), 3))
    weights = np.r_[np.ones(3), np.full(3, 0.1 * _has_soles(robot))]
    for foot, joints in enumerate(robot.leg_drivers):
        own = jacobian[:, foot][..., joints + 6] * weights[:, None]
        inverse = np.linalg.solve(own.mT @ own + 1e-3 * robot.height**2 * np.eye(len(joints)), own[:, :3].mT)
        gain[:, joints, foot] = inverse * robot.kp[joints, None] * ~down[:, foot, None, None]
    return gain


class _Stops:
    """The teacher's stops: a robot steps on the spot until it is calm, and then stands.

    Now and then a walking one is told to, and a standing one does so when it is pushed. The policy's clock is off
    then, and PPO seldom finds such steps itself.
    """

    def __init__(self, library: MotionLibrary) -> None:
        self.library, size = library, np.linalg.norm(library.command, axis=1)
        self.walking, self.marching = size > STANDING_COMMAND, (size > 0) & (size < 1e-3)
        marching, self.standing = (library.has_next[mask[library.has_next]] for mask in (self.marching, size == 0))
        self.still, self.instead = size == 0, np.arange(len(size))  # the frame on the spot at the same phase
        if len(marching) and len(self.standing):
            self.instead = marching[
                np.cos(2 * np.pi * (library.phase[:, None] - library.phase[marching])).argmax(axis=1)
            ]
            # The network sees a clock that is off as one that has stopped at the start of a stride.
            self.instead[self.still] = marching[np.cos(2 * np.pi * library.phase[marching]).argmax()]
        else:
            self.marching[:] = False

    def redirect(self, frames: np.ndarray, env: Env) -> np.ndarray:
        library, state = self.library, env.state
        told = self.walking[frames] & (env.rng.random(len(frames)) < _STOPS_A_SECOND * env.dt)
        speed = np.linalg.norm((state.kinematics.linear - library.kinematics.linear[frames])[:, :2], axis=1)
        calm = self.marching[frames] & library.down[frames].all(axis=1) & state.contact.all(axis=1)
        calm &= speed < _CALM * (unit := np.sqrt(GRAVITY * env.robot.height))
        frames = np.where(
            told | (self.still[frames] & (speed > _UPSET * unit) & (not env.robot.rolls)), self.instead[frames], frames
        )
        if env.robot.rolls:  # wheels can change from any speed to any other, and so have to learn it
            frames[told] = env.rng.choice(library.has_next, told.sum())
        frames[calm] = self.standing[:1]
        return frames


class ClipTeacher:
    """A `Teacher` whose torque is the reference frame's inverse dynamics, plus feedback on the base's errors.

    Feet that are down push the base back to the reference; swinging feet reach out to where it is falling.
    """

    def __init__(self, env: Env) -> None:
        assert env.setup.library
        self.env, self.task, self.library = env, env.task, (library := env.setup.library)
        self.frames, self._lost = np.zeros(env.num_envs, np.intp), np.ones(env.num_envs, bool)
        robot, kinematics, down = env.robot, library.kinematics, library.down
        jacobian = contact_jacobian(robot, library.qpos)
        gears = robot.linkage.transmission(library.qpos[:, 7:])  # the motors bear the loads of their followers
        jacobian[..., 6:] = jacobian[..., 6:] @ gears[:, None]
        by_wrench, by_shift = _torque_by_wrench(robot, jacobian, down), _torque_by_foot_shift(robot, jacobian, down)
        needed = kinematics.inverse_dynamics
        speed = library.qvel[:, 6:]
        self._losses = (
            np.stack([robot.model.dof_damping[6:] * speed, robot.model.dof_frictionloss[6:] * np.tanh(speed)], 1)
            @ gears
        )
        self._torque = (gears.mT @ needed[:, 6:, None] + by_wrench @ needed[:, :6, None])[..., 0]

        weight, beat = robot.mass * GRAVITY, np.sqrt(robot.height / GRAVITY)  # the units of force and time
        gains, wrench = _BALANCING if robot.is_biped else _STABLE, np.zeros((6, 9))
        wrench[:3, :3] = -gains.speed * robot.mass / beat * np.eye(3)
        wrench[3:, 3:] = -weight * robot.height * np.hstack([gains.tilt * np.eye(3), gains.spin * beat * np.eye(3)])
        if balances := robot.is_biped and robot.rolls:
            wrench[[0, 4]] = 0  # two wheels cannot both push the base and keep it upright
        shift = np.zeros((*kinematics.foot_local.shape, 9))
        shift[..., :2, :2] = gains.reach * beat * np.eye(2)
        shift[..., 3:6] = np.cross(kinematics.foot_local[..., None, :], np.eye(3)).mT  # undoes the tilt
        self._gain = (by_wrench @ wrench + np.einsum("fjli,flie->fje", by_shift, shift)).astype(np.float32)
        self._spin = _spin_per_speed(robot, jacobian)
        if balances:
            self._gain += _balance_on_wheels(robot, self._spin)
        self._wanted = _base_error(-kinematics.rotation[:, 2], library.qvel[:, 3:6], kinematics.linear)
        self._stops = _Stops(library)

    def prepare(self) -> None:
        """Put the robots that have lost their clip onto a new one, and give all their frame's command and phase."""
        env, library, frames = self.env, self.library, self.frames
        if len(ids := np.flatnonzero(self._lost)):
            frames[ids] = env.rng.choice(library.has_next, len(ids))
            env.start_episodes(ids, states=self.task.start_at(ids, frames[ids]))
        self.task.command[:] = library.command[frames]
        self.task.set_phase(library.phase[frames])

    def follow_up(self) -> None:
        env, following = self.env, self.library.next
        self.frames = frames = self._stops.redirect(following[self.frames], env)
        tilted = env.state.gravity[:, 2] > -0.85
        self._lost = tilted | self.task.failed() | env.diverged | (following[frames] == frames)

    def actions(self) -> np.ndarray:
        """(N, A) for robots that should be at their frames of the library."""
        state, library, frames, robot = self.env.state, self.library, self.frames, self.env.robot
        error = _base_error(state.gravity, state.qvel[:, 3:6], state.kinematics.linear) - self._wanted[frames]
        ahead = library.next[frames]  # an action is held until the next frame, and arrives late
        qvel = library.qvel[ahead]
        if robot.rolls:  # the reference rolls at a speed that is within reach
            reach = _CHASED * np.sqrt(GRAVITY * robot.height)
            beyond = error[:, 0] - error[:, 0].clip(-reach, reach)
            error[:, 0] -= beyond
            qvel[:, 6:] += np.outer(beyond, self._spin)
        # It knows each robot's own losses, so that its student learns to tell them from the joints' last frames.
        torque = self._torque[ahead] + np.einsum("nlj,nl->nj", self._losses[ahead], self.env.loss_factor)
        torque = torque + np.einsum("nje,ne->nj", self._gain[ahead], error)
        torque = torque.clip(-2 * robot.torque_limit, 2 * robot.torque_limit)
        return self.env.actions.for_torque(torque, library.qpos[ahead], qvel).astype(np.float32)
