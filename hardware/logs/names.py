"""The names that labs give to signals and joints."""

import re
from collections.abc import Sequence

from ...core.errors import InputError, unknown

_POS = ("pos", "position", "positions", "q", "qpos", "angle", "angles")
_WANTED = ("target", "targets", "des", "desired", "cmd", "command", "ref", "setpoint")
_OF_JOINT = {
    "pos": (*_POS, *(f"{a}_{b}" for a in _POS for b in ("meas", "measured", "actual"))),
    "target": (
        *("target", "targets", "des", "desired", "cmd", "ref", "setpoint", "qdes"),
        *(name for a in _POS for b in _WANTED for name in (f"{a}_{b}", f"{b}_{a}")),
    ),
    "vel": ("vel", "velocity", "velocities", "dq", "qvel", "qdot"),
    "torque": ("torque", "torques", "tau", "tau_est", "effort"),
    "kp": ("kp", "stiffness"),
    "kd": ("kd",),
}
_OF_BASE = {
    "base_pos": ("base_pos", "base_position", "base", "root_pos"),
    "base_quat": ("base_quat", "quat", "imu_quat", "root_quat", "orientation"),
    "gyro": ("gyro", "imu_gyro", "gyroscope", "base_ang_vel"),
    "accel": ("accel", "imu_accel", "acc", "imu_acc", "accelerometer"),
    "gravity": ("gravity", "projected_gravity"),
    "command": ("command", "commands"),
    "obs": ("obs", "observation", "observations"),
    "action": ("action", "actions"),
}
_OF_PART = {name: signal for signal, names in _OF_JOINT.items() for name in names}
_OF_PART |= {"contact": "contact", "contacts": "contact", "foot_contact": "contact"}
_OF_WHOLE = {name: signal for signal, names in _OF_BASE.items() for name in names}
# A wanted speed or torque, such as `FL_hip_vel_target`, is neither a reading nor a target of position.
_FEEDFORWARD = {f"{a}_{b}" for a in (*_OF_JOINT["vel"], *_OF_JOINT["torque"]) for b in _WANTED}
_FEEDFORWARD |= {"_".join(reversed(name.rsplit("_", 1))) for name in _FEEDFORWARD}
_AXES = {"x": 0, "y": 1, "z": 2, "forward": 0, "sideways": 1, "yaw": 2, "vx": 0, "vy": 1, "wz": 2}
_UNIT = re.compile(r"\s*[(\[]\s*([^\d\s()\[\]][^()\[\]]*)[)\]]$|_(deg|degrees|rad|s|sec|ms|us|ns)$", re.IGNORECASE)

JOINT_SIGNALS = tuple(_OF_JOINT)
WIDTHS = {"base_pos": 3, "base_quat": 4, "gyro": 3, "accel": 3, "gravity": 3}
TIME = ("time", "t", "timestamp", "time_stamp", "stamp", "times", "timestamps")


def split_unit(label: str) -> tuple[list[str], str]:
    """The words of a column's or array's name, and its unit in lower case, or ""."""
    found = _UNIT.search(label := label.strip())
    unit = (found[1] or found[2]).strip().lower() if found else ""
    return re.findall(r"[^\W_]+", label[: found.start()] if found else label), unit


def _key(words: Sequence[str]) -> str:
    return "_".join(word for word in map(str.lower, words) if word not in ("joint", "joints", "dof"))


def is_time(words: Sequence[str]) -> bool:
    return _key(words) in TIME


def in_degrees(unit: str) -> bool | None:
    return True if unit.startswith(("deg", "°")) else False if unit.startswith("rad") else None


def array_signal(words: Sequence[str]) -> str | None:
    """The signal that a whole array holds, such as `target` for `des_dof_pos`."""
    return _OF_WHOLE.get(_key(words)) or _OF_PART.get(_key(words))


def column_signal(words: Sequence[str]) -> tuple[str, str | int] | None:
    """The signal of a table's column, and its joint, foot or index: `FL_hip_pos`, `q_des_3`, `gyro_x`, `obs12`."""
    if words and (glued := re.fullmatch(r"([^\W\d]+)(\d+)", words[-1])) and array_signal([*words[:-1], glued[1]]):
        words = [*words[:-1], *glued.groups()]
    if len(words) > 1 and (signal := _OF_WHOLE.get(_key(words[:-1]))):
        last = words[-1].lower()
        if signal == "base_quat" or last in ("qw", "qx", "qy", "qz"):  # by letter only: numbers hide their order
            return ("base_quat", "wxyz".index(last[-1])) if re.fullmatch("q?[wxyz]", last) else None
        if last.isdecimal() or last in _AXES:
            return signal, int(last) if last.isdecimal() else _AXES[last]
        if signal == "action":
            return signal, words[-1]
    if len(words) > 2 and words[0].lower() == "action":
        return "action", "_".join(words[1:])
    for size in range(len(words) - 1, 0, -1):
        for affix, part in ((words[-size:], words[:-size]), (words[:size], words[size:])):
            if _key(affix) in _FEEDFORWARD:
                return None
            if signal := _OF_PART.get(_key(affix)):
                return signal, int(part[0]) if len(part) == 1 and part[0].isdecimal() else "_".join(part)
    return None


def plain(name: str) -> str:
    """A joint's or foot's name without its case, its punctuation and the words `joint` and `foot`."""
    return re.sub(r"joint|foot|[\W_]", "", name.lower()) or name


def given_joints(given: Sequence[str], count: int, robot: Sequence[str] | None) -> list[str]:
    """The names of a log's `count` joints, from `joints=`. With a robot, each word may stand for a whole leg."""
    names = list(given)
    if robot is not None and len(given) < count:
        legs = {word: [joint for joint in robot if plain(joint).startswith(plain(word))] for word in given}
        if stranger := next((word for word in given if not legs[word]), None):
            raise unknown("joint in joints=", stranger, robot)
        names = [joint for word in given for joint in legs[word]]
    if len(names) != count or len(set(map(plain, names))) < count:
        raise InputError(f"it has {count} joints, so joints= must name {count} different ones, in the log's order.")
    return names
