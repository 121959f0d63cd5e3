"""Checks of a port's arithmetic: from readings to the observation, through the policy, and on to the targets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...policies import Policy
from ...robots import Robot
from ...tasks.actions import ACTION_LIMIT
from ...tasks.environment import Env
from .matching import Part, TooFewSteps, compare
from .replay import answers
from .response import joint_orders
from .steps import Finding, Steps, earlier

_RATE = 0.05  # the least error of a rate that is named
_SAME_ACTIONS = 0.02  # of their spread; 16-bit arithmetic stays below it
_SEARCHED_STEPS = 48
_OF_JOINTS = ("joint_pos", "joint_vel", "last_action")


@dataclass(frozen=True)
class Interface:
    """What a run's policy expects of its port."""

    robot: Robot
    dt: float
    columns: dict[str, np.ndarray]  # per term, (frames, k) in the observation
    scales: dict[str, float]
    clock_hz: float | None
    from_pose: bool  # whether target = pose + action_scale × action

    @staticmethod
    def of(env: Env) -> "Interface":
        robot, gait, scales = env.robot, env.setup.gait, {name: term.scale for name, term in env.observer.terms.items()}
        from_pose = env.settings.action == "position" and env.task.actions_from == "pose"
        clock_hz = robot.stride_frequency * gait.tempo if gait else None
        return Interface(robot, env.dt, env.observer.columns(), scales, clock_hz, from_pose)

    def term(self, name: str, obs: np.ndarray | None) -> np.ndarray | None:
        """The newest frame of a term in (n, D) observations, in its own unit."""
        return obs[:, self.columns[name][0]] / self.scales[name] if obs is not None and name in self.columns else None

    def part(self, name: str, expected: np.ndarray) -> Part:
        """A term that should hold (n, k) values in its own unit."""
        of_joints, count = name in _OF_JOINTS and expected.shape[1] == len(self.robot.pose), expected.shape[1]
        axes = {"gyro": "xyz", "gravity": "xyz", "base_velocity": "xyz", "clock": ("sin", "cos")}.get(name)
        entries = self.robot.joint_names if of_joints else list(axes or (f"entry {at}" for at in range(count)))
        return Part(name, entries, self.columns[name], self.scales[name] * expected, self.scales[name], of_joints)


def check_rate(steps: Steps, port: Interface) -> Iterator[Finding]:
    if abs(steps.period / port.dt - 1) > _RATE:
        rates = f"{1 / steps.period:.3g} Hz, and the policy was trained at {1 / port.dt:.3g} Hz"
        yield Finding("rate", f"the loop runs at {rates}{'; or the log skips steps' * (steps.period > 1.5 * port.dt)}.")
    elif port.clock_hz and (clock := port.term("clock", steps.signals.get("obs"))) is not None:
        hands = clock[:, 1] + 1j * clock[:, 0]
        if len(turns := (turns := hands[1:] * hands[:-1].conj())[np.abs(turns) > 0.5]) > 10:
            frequency = np.median(np.angle(turns)) / (2 * np.pi * steps.period)
            if frequency < 0:
                yield Finding(
                    "axis order", "the gait clock runs backwards; it must hold the sine, and then the cosine."
                )
            elif abs(frequency / port.clock_hz - 1) > 2 * _RATE:
                yield Finding(
                    "rate", f"the gait clock runs at {frequency:.3g} Hz, and should at {port.clock_hz:.3g} Hz."
                )


def check_observations(steps: Steps, port: Interface) -> list[Finding]:
    """Each term against the readings in the log. One that has none there is still compared with its own history."""
    signals, obs = steps.signals, steps.signals["obs"]
    sources = {"joint_pos": signals["pos"] - port.robot.pose, "joint_vel": signals.get("vel")}
    sources |= {name: signals.get(name) for name in ("gyro", "gravity", "command")}
    if "action" in signals:
        sources["last_action"] = earlier(signals["action"].clip(-ACTION_LIMIT, ACTION_LIMIT), 1)
    parts = []
    for name in port.columns:
        own, source = obs[:, port.columns[name][0]] / port.scales[name], sources.get(name)
        parts.append(port.part(name, source if source is not None and source.shape == own.shape else own))
    past = next((part.columns for part in parts if len(part.columns) > 1), None)
    linked = past is not None and np.nanmedian(np.abs(obs[1:, past[1]] - obs[:-1, past[0]])) < 1e-5
    if steps.period > 1.5 * port.dt and not linked:  # the log may skip the steps that the history holds
        parts = [replace(part, columns=part.columns[:1]) for part in parts if part.name != "last_action"]
    return compare(obs, parts, steps.period)


def check_targets(steps: Steps, port: Interface, actions: np.ndarray) -> list[Finding]:
    robot = port.robot
    expected = robot.action_scale * actions.clip(-ACTION_LIMIT, ACTION_LIMIT)
    part = Part(
        "the target less the pose", robot.joint_names, np.arange(len(robot.pose))[None], expected, of_joints=True
    )
    return compare(steps.signals["target"] - robot.pose, [part], steps.period)


def replay_error(replayed: np.ndarray, actions: np.ndarray) -> float:
    """How far the policy's actions are from the logged ones in nine steps of ten, as a share of their spread."""
    if not (rows := np.isfinite(replayed).all(1) & np.isfinite(actions).all(1)).any():
        raise TooFewSteps
    replayed, logged = (values[rows].clip(-ACTION_LIMIT, ACTION_LIMIT) for values in (replayed, actions))
    errors = np.sqrt(np.mean((replayed - logged) ** 2, axis=1))
    return float(np.quantile(errors, 0.9) / max(logged.std(), 1e-9))


def check_actions(steps: Steps, port: Interface, policy: Policy, replayed: np.ndarray) -> list[Finding]:
    """The logged actions against the policy's. A fault is looked for after the network, and then before it."""
    obs, actions = steps.signals["obs"], steps.signals["action"]
    if (error := replay_error(replayed, actions)) <= _SAME_ACTIONS:
        return []
    if policy.state_size and replay_error(answers(policy, obs, remember=False), actions) <= _SAME_ACTIONS:
        return [Finding("state", "the policy's state stays zeros; feed each step's `next_state` back as `state`.")]
    of_joints = actions.shape[1] == len(port.robot.pose)
    names = port.robot.joint_names if of_joints else [f"entry {at}" for at in range(actions.shape[1])]
    part = Part("the action", names, np.arange(len(names))[None], replayed.astype(float), of_joints=of_joints)
    found = compare(actions, [part], steps.period, exact=True)
    if found and all(each.kind != "mismatch" for each in found):
        return found
    if not policy.state_size and (fed := _network_input(port, policy, obs, actions)) is not None:
        parts = [port.part(name, obs[:, columns[0]] / port.scales[name]) for name, columns in port.columns.items()]
        if found := compare(fed, parts, steps.period):
            return [
                replace(each, message=f"between the logged observation and the network, {each.message}")
                for each in found
            ]
    return [
        Finding(
            "mismatch",
            f"the policy's answers to the logged observations differ from the logged actions by {error:.0%} of their "
            "spread. Check that the robot runs this checkpoint, and logs the network's own input and output.",
        )
    ]


def _network_input(port: Interface, policy: Policy, obs: np.ndarray, actions: np.ndarray) -> np.ndarray | None:
    """The observations, changed in a way that ports do, so that the policy gives the logged actions; or None."""
    from scipy.optimize import least_squares

    rows = np.flatnonzero(np.isfinite(obs).all(1) & np.isfinite(actions).all(1))
    rows = rows[:: -(-len(rows) // _SEARCHED_STEPS)]
    for order in _column_orders(port, obs.shape[1]):
        if replay_error(policy(obs[rows][:, order]), actions[rows]) <= _SAME_ACTIONS:
            return obs[:, order]
    entry, count = np.zeros(obs.shape[1], int), 0  # one gain for each entry of a term, in all its frames
    for columns in port.columns.values():
        entry[columns], count = count + np.arange(columns.shape[1]), count + columns.shape[1]

    def residuals(gains: np.ndarray) -> np.ndarray:
        errors = policy(obs[rows] * gains[entry]) - actions[rows]
        return np.append(errors, 1e-3 * (gains - 1))  # an entry that has no effect keeps its gain

    def slopes(gains: np.ndarray) -> np.ndarray:
        return np.transpose(
            [(residuals(gains + step) - residuals(gains - step)) / 0.02 for step in 0.01 * np.eye(count)]
        )

    gains = least_squares(residuals, np.ones(count), slopes, max_nfev=20).x  # pyright: ignore[reportArgumentType]
    return obs * gains[entry] if replay_error(policy(obs * gains[entry]), actions) <= _SAME_ACTIONS else None


def _column_orders(port: Interface, size: int) -> Iterator[np.ndarray]:
    """Other layouts of the observation: of its history, and of the joints in it."""
    deep = [columns for columns in port.columns.values() if len(columns) > 1]
    for direction in (1, -1) if deep else ():
        by_term = np.concatenate([columns[::direction].ravel() for columns in deep])
        for places in (np.concatenate([columns.ravel() for columns in deep]), np.sort(by_term)):
            (order := np.arange(size))[places] = by_term
            yield from (order, order.argsort())
    terms = [port.columns[name] for name in _OF_JOINTS if name in port.columns]
    for joints in joint_orders(port.robot):
        for count in range(1, len(terms) + 1):
            order = np.arange(size)
            for columns in terms[:count]:
                order[columns] = columns[:, joints] if columns.shape[1] == len(joints) else columns
            yield order
