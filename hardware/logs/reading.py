"""From a file to a `Log`: its joints in the robot's order, its angles in radians, and its signals on one grid."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...core.errors import InputError, shown
from ...core.files import existing_file
from .arrays import read_arrays
from .bags import read_bag
from .log import MAX_BYTES, Channel, Log, LogOptions
from .names import JOINT_SIGNALS, WIDTHS, given_joints, plain
from .tables import read_table
from .timing import covered, even_grid, held, interpolated, tidy, without_repeats

_READERS = {".npz": read_arrays, ".pt": read_arrays, ".pth": read_arrays}
_READERS |= dict.fromkeys((".bag", ".mcap", ".db3"), read_bag)
_HELD = ("target", "kp", "kd", "command", "contact")
_FEWEST_SAMPLES = 10
_BEYOND_RADIANS, _BEYOND_DEGREES = 7.0, 720.0  # more than a turn; more than two


def is_bag_folder(path: str | Path) -> bool:
    return os.path.isfile(os.path.join(os.path.expanduser(path), "metadata.yaml"))


def read_log(path: str | Path, joint_names: Sequence[str] | None = None, options: LogOptions | None = None) -> Log:
    """The log in a file, or in a ROS 2 bag's folder. What cannot be read for sure raises an InputError.

    With a robot's `joint_names`, the log has those of them that the file has, in that order and under those names.
    A file without names is taken to be in that order.
    """
    options, notes = options or LogOptions(), []
    reader = read_bag if is_bag_folder(path) else _READERS.get(Path(path).suffix.lower(), read_table)
    file = Path(os.path.expanduser(path))
    if not is_bag_folder(path):
        file = existing_file(path, "log", 2**62 if reader is read_bag else MAX_BYTES)
    try:
        for key in ("rate", "time_unit") if reader is read_bag else ("topic", "target_topic"):
            if getattr(options, key) is not None:
                raise InputError(f"{key}= has no effect on this kind of file; leave it out.")
        channels = reader(file, options, notes)
        if "pos" not in channels or not np.isfinite(channels["pos"].values).any():
            raise InputError("it has no samples of the joints' angles.")
        channels = _by_joint(channels, joint_names, options, notes)
        channels = {name: clean for name, channel in channels.items() if (clean := tidy(channel, name))}
        return _on_grid(file, _in_si_units(channels, options, notes), notes)
    except InputError as error:
        raise InputError(f"log {file}: {str(error).replace(f'{file} is', 'it is')}") from None


def _by_joint(
    channels: dict[str, Channel], robot: Sequence[str] | None, options: LogOptions, notes: list[str]
) -> dict[str, Channel]:
    """The channels with the same joints in each signal of joints."""
    own, count = channels["pos"].names, channels["pos"].values.shape[1]
    if options.joints:
        names = given_joints(options.joints, count, robot)
    elif own is None and robot is not None:
        if count != len(robot):
            raise InputError(
                f"it has {count} joints without names, and the robot {len(robot)}; name them with joints=."
            )
        names = list(robot)
        notes.append(f"The log names no joints, so they are taken in the model's order, from {robot[0]}; see joints=.")
    else:
        names = own or [f"joint{index}" for index in range(count)]
    if len(set(map(plain, names))) < count:
        raise InputError(f"it names a joint twice, among {', '.join(names)}.")

    renamed = dict(zip(map(plain, own or names), map(plain, names), strict=True))
    columns: dict[str, dict[str, int]] = {}  # by signal and joint
    for signal in (*JOINT_SIGNALS, "action"):
        if (channel := channels.get(signal)) is None or (signal == "action" and channel.names is None):
            continue
        if channel.names is None and channel.values.shape[1] != count:
            raise InputError(f"it has {count} joints, but '{signal}' has {channel.values.shape[1]} columns.")
        keys = [renamed.get(plain(name), plain(name)) for name in channel.names] if channel.names else map(plain, names)
        filled = np.isfinite(channel.values).sum(axis=0)
        if found := {key: index for index, key in enumerate(keys) if filled[index]}:
            columns[signal] = found
    wanted = robot or names
    if not (joints := [name for name in wanted if plain(name) in columns.get("pos", {})]):
        raise InputError(
            f"it has no samples of the joints {shown(list(wanted))}; its own are {shown(names)}. To rename them, list "
            "the robot's names in the log's order, with joints=."
        )
    if "target" in columns and not (joints := [name for name in joints if plain(name) in columns["target"]]):
        raise InputError(f"its targets are for other joints than its angles: {shown(channels['target'].names)}.")
    if missing := [name for name in wanted if name not in joints]:
        notes.append(f"These joints are left out, since the log lacks their angles or targets: {', '.join(missing)}.")
    result = {signal: channel for signal, channel in channels.items() if signal not in (*JOINT_SIGNALS, *columns)}
    for signal, found in columns.items():
        if any(plain(name) not in found for name in joints):
            notes.append(f"'{signal}' is left out, since some joints lack it.")
            continue
        order, values = [found[plain(name)] for name in joints], channels[signal].values
        values = values if order == list(range(values.shape[1])) else values[:, order]
        result[signal] = replace(channels[signal], values=values, names=joints)
    return result


def _in_si_units(channels: dict[str, Channel], options: LogOptions, notes: list[str]) -> dict[str, Channel]:
    if "pos" not in channels or len(channels["pos"].time) < _FEWEST_SAMPLES:
        raise InputError(f"it has fewer than {_FEWEST_SAMPLES} samples of the joints' angles.")
    result, degrees = dict(channels), {}
    for signal in ("pos", "target", "vel", "gyro"):
        if (channel := channels.get(signal)) is None:
            continue
        if channel.degrees is not None or signal == "gyro":
            degrees[signal] = channel.degrees
        elif signal == "vel":
            degrees[signal] = _speeds_in_degrees(channel, result["pos"], bool(degrees["pos"]))
        else:
            degrees[signal] = options.angles == "deg" if options.angles else _looks_like_degrees(channel)
            notes += [f"'{signal}' is read in degrees, going by its size; see angles=."] * (
                degrees[signal] and not options.angles
            )
        if degrees[signal]:
            result[signal] = replace(channel, values=np.radians(channel.values), degrees=False)
    for signal, width in WIDTHS.items():
        if signal in result and result[signal].values.shape[1] != width:
            notes.append(
                f"'{signal}' is left out, since it has {result.pop(signal).values.shape[1]} of {width} columns."
            )
    if contact := result.get("contact"):
        if not np.isin(contact.values, (0, 1)).all():
            raise InputError("its contacts must be 0 or 1; from forces, write `vertical_force > 1.0`.")
        result["contact"] = replace(contact, values=contact.values > 0)
    if quat := result.get("base_quat"):  # q and -q are one rotation, but what lies between them is none
        flips = np.cumprod(np.where(np.vecdot(quat.values[1:], quat.values[:-1]) < 0, -1, 1))
        result["base_quat"] = replace(quat, values=quat.values * np.append(1, flips)[:, None].astype(np.float32))
    return result


def _looks_like_degrees(channel: Channel) -> bool:
    """Wheels pass a turn in radians too, but they keep going, and a robot has more of other joints."""
    reach = np.percentile(np.abs(channel.values[:: len(channel.time) // 10_000 + 1]), 99, axis=0)
    if (large := reach > _BEYOND_RADIANS).mean() > 1 / 3 and reach.max() <= _BEYOND_DEGREES:
        return True
    if large.any():
        name = (channel.names or [])[reach.argmax()]
        raise InputError(f"{name} reaches {reach.max():.4g}, which leaves the unit open; add angles=rad or angles=deg.")
    return False


def _speeds_in_degrees(vel: Channel, pos: Channel, default: bool) -> bool:
    """Whether the speeds are nearer to the angles' change in degrees than in radians."""
    apart = max(1, round(0.02 / pos.period))
    change = np.abs(np.diff(pos.values[::apart], axis=0)).sum() / (pos.time[-1] - pos.time[0])
    return bool(np.abs(vel.values).sum(axis=1).mean() > 15 * change) if change > 0.5 else default


def _on_grid(file: Path, channels: dict[str, Channel], notes: list[str]) -> Log:
    start = channels["pos"].time[0]
    for signal, channel in channels.items():
        channel = without_repeats(channel) if signal in ("pos", "target", "obs", "action") else channel
        channels[signal] = replace(channel, time=channel.time - start)
    pos, target = channels["pos"], channels.get("target")
    dt, count = even_grid(pos)
    grid = np.arange(count) * dt
    valid = covered(pos, grid)
    if target and not (valid := valid & covered(target, grid)).any():
        raise InputError("its targets and its angles are of different times; stamp both by one clock.")
    signals = {
        signal: (held if signal in _HELD else interpolated)(channel, grid)
        for signal, channel in channels.items()
        if signal not in ("obs", "action")
    }
    if "base_quat" in signals:
        signals["base_quat"] = signals["base_quat"] / np.linalg.norm(signals["base_quat"], axis=1, keepdims=True)
    if not valid.all():
        gaps = int((np.diff(valid, prepend=True) & ~valid).sum())
        notes.append(
            f"{(~valid).sum() * dt:.3g} s are left out, in {gaps} gap{'s' * (gaps > 1)} of the angles or targets."
        )
    return Log(file, dt, pos.names or [], valid, **signals, recorded=channels, notes=notes)
