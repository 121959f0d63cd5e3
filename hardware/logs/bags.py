"""A log as a ROS 1 or ROS 2 bag, or an MCAP file: its JointState, Imu and Twist messages."""

import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, first_line, unknown
from .log import Channel, LogOptions, check_samples

_JOINTS, _IMU, _TWIST = "sensor_msgs/msg/JointState", "sensor_msgs/msg/Imu", "geometry_msgs/msg/Twist"
_WANTED = re.compile(r"cmd|command|target|desired|(?<![a-z])(des|ref|reference|goal)(?![a-z])|setpoint", re.IGNORECASE)
_FIELDS = {"pos": "position", "vel": "velocity", "torque": "effort"}
_STAMP = slice(4, 12)  # of a serialised header: it follows ROS 1's sequence number, or ROS 2's byte order
_OTHER_CLOCK = 0.1  # s; no message is so much longer on its way than another


@dataclass
class _Batch:
    """JointState messages that differ only in their numbers, so that one parse tells where those are in all."""

    names: list[str]
    spans: dict[str, slice]  # the bytes of each signal
    fixed: slice  # the bytes that all share
    first: bytes
    data: bytearray = field(default_factory=bytearray)
    arrivals: list[int] = field(default_factory=list)

    @staticmethod
    def like(raw: bytes, message: Any) -> "_Batch":
        spans, end = {}, len(raw)
        for signal, name in reversed(_FIELDS.items()):  # they end the message, each after its count and any padding
            values = getattr(message, name)
            span = slice(end - values.nbytes, end)
            if len(values) not in (0, len(message.name) or len(values)):
                raise InputError(f"a JointState has {len(message.name)} names and {len(values)} values of {name}.")
            if raw[span] != values.astype("<f8").tobytes():
                raise InputError("its JointState messages are not laid out as ROS does it; convert it to CSV.")
            spans |= {signal: span} if len(values) else {}
            end = span.start - (4 if int.from_bytes(raw[span.start - 4 : span.start], "little") == len(values) else 8)
        return _Batch(list(message.name), spans, slice(_STAMP.stop, end), raw[_STAMP.stop : end])

    def columns(self, span: slice, dtype: str) -> np.ndarray:
        return np.frombuffer(self.data, np.uint8).reshape(len(self.arrivals), -1)[:, span].copy().view(dtype)


@dataclass
class _Topic:
    """One topic's signals, in the order of their arrival."""

    arrivals: np.ndarray  # (n,) in s, by the recorder's clock
    stamps: np.ndarray  # (n,) in s, by the sender's
    values: dict[str, np.ndarray]
    names: list[str] | None = None

    @property
    def time(self) -> np.ndarray:
        """The sender's stamps, if it sets them: they are free of the network's unevenness."""
        return self.stamps if self.stamps.all() and np.ptp(self.stamps) > 0 else self.arrivals

    @property
    def lateness(self) -> float:
        return float(np.median(self.arrivals - self.time))


def read_bag(path: Path, options: LogOptions, notes: list[str]) -> dict[str, Channel]:
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise InputError("reading it needs the `ros` extra: pip install rosbags") from None
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as reader:
            topics = _read_topics(reader, _choose_topics(reader.topics, options, notes))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each storage format has errors of its own
        raise InputError(
            f"it is not a whole bag ({first_line(error)}); repair it with `reindex` or `mcap recover`."
        ) from None
    channels, readings = {}, topics["readings"]
    for role, topic in topics.items():
        time = topic.time
        if abs(shift := topic.lateness - readings.lateness) > _OTHER_CLOCK:
            time = time + shift
            notes += ["Targets and readings have different clocks, so they are aligned by their arrival."] * (
                role == "targets"
            )
        values = {"target": topic.values.get("pos")} if role == "targets" else topic.values
        # Drivers fill what they do not measure with zeros.
        measured = {
            name: v
            for name, v in values.items()
            if v is not None and (name in ("pos", "target") or np.nan_to_num(v).any())
        }
        channels |= {name: Channel(time, v, topic.names) for name, v in measured.items()}
    return channels


def _choose_topics(topics: dict[str, Any], options: LogOptions, notes: list[str]) -> dict[str, str]:
    """The topic of each role that the bag fills."""

    def of_type(kind: str) -> list[str]:
        return [name for name, info in topics.items() if info.msgtype in (kind, f"{kind}Stamped") and info.msgcount]

    if not (states := of_type(_JOINTS)):
        held = ", ".join(f"{name} ({info.msgtype})" for name, info in list(topics.items())[:8]) or "nothing"
        raise InputError(f"it has no JointState messages; it holds {held}. Convert other messages to CSV.")
    for given in filter(None, (options.topic, options.target_topic)):
        if given not in states:
            raise unknown("JointState topic", given, states)
    others = [name for name in states if name not in (options.topic, options.target_topic)]
    readings = [options.topic] if options.topic else [name for name in others if not _WANTED.search(name)]
    targets = [options.target_topic] if options.target_topic else list(filter(_WANTED.search, others))
    if len(readings) != 1 or len(targets) > 1:
        raise InputError(
            f"its JointState topics are {', '.join(states)}; say which is which, with topic= and target_topic=."
        )
    roles = {"readings": readings, "targets": targets, "imu": of_type(_IMU)}
    roles["command"] = list(filter(_WANTED.search, of_type(_TWIST)))
    chosen = {role: names[0] for role, names in roles.items() if len(names) == 1}
    check_samples(max(topics[name].msgcount for name in chosen.values()))
    notes.append(f"Topics: {', '.join(f'{role} from {name}' for role, name in chosen.items())}.")
    return chosen


def _read_topics(reader: Any, chosen: dict[str, str]) -> dict[str, _Topic]:
    readers: dict[str, Callable[..., _Topic]] = {
        "imu": partial(_plain_topic, _imu),
        "command": partial(_plain_topic, _twist),
    }
    found = {}
    for role, topic in chosen.items():
        messages = reader.messages([each for each in reader.connections if each.topic == topic])
        found[role] = readers.get(role, _joint_topic)(messages, reader.deserialize)
    return found


def _joint_topic(messages: Any, parse: Callable[[bytes, str], Any]) -> _Topic:
    """Messages may list the joints in any order, and each may hold only some of them."""
    by_size: dict[int, list[_Batch]] = {}
    for connection, arrival, raw in messages:
        alike = by_size.setdefault(len(raw), [])
        for batch in alike[-8:]:
            if raw[batch.fixed] == batch.first:
                break
        else:
            alike.append(batch := _Batch.like(raw, parse(raw, connection.msgtype)))
        batch.data += raw
        batch.arrivals.append(arrival)
    batches = [batch for alike in by_size.values() for batch in alike]
    names = list(dict.fromkeys(name for batch in batches for name in batch.names))
    arrivals = np.concatenate([batch.arrivals for batch in batches]) * 1e-9
    stamps = np.concatenate([batch.columns(_STAMP, "<u4") @ [1, 1e-9] for batch in batches])
    values, start = {}, 0
    for batch in batches:
        for signal, span in batch.spans.items():
            part = batch.columns(span, "<f8")
            if signal not in values:
                values[signal] = np.full((len(arrivals), len(names) or part.shape[1]), np.nan, np.float32)
            columns = [names.index(name) for name in batch.names] or slice(None)
            values[signal][start : start + len(part), columns] = part
        start += len(batch.arrivals)
    order = arrivals.argsort(kind="stable")
    return _Topic(arrivals[order], stamps[order], {signal: v[order] for signal, v in values.items()}, names or None)


def _plain_topic(read: Callable[[Any], dict[str, list[float]]], messages: Any, parse: Callable[..., Any]) -> _Topic:
    times, values = array("d"), {}
    for connection, arrival, raw in messages:
        message = parse(raw, connection.msgtype)
        stamp = message.header.stamp if hasattr(message, "header") else None
        times.extend((arrival * 1e-9, stamp.sec + stamp.nanosec * 1e-9 if stamp else 0.0))
        for signal, row in read(message).items():
            values.setdefault(signal, array("f")).extend(row)
    arrivals, stamps = np.reshape(times, (-1, 2)).T
    return _Topic(arrivals, stamps, {signal: np.reshape(rows, (len(stamps), -1)) for signal, rows in values.items()})


def _imu(message: Any) -> dict[str, list[float]]:
    q, w, a = message.orientation, message.angular_velocity, message.linear_acceleration
    return {"base_quat": [q.w, q.x, q.y, q.z], "gyro": [w.x, w.y, w.z], "accel": [a.x, a.y, a.z]}


def _twist(message: Any) -> dict[str, list[float]]:
    twist = getattr(message, "twist", message)
    return {"command": [twist.linear.x, twist.linear.y, twist.angular.z]}
