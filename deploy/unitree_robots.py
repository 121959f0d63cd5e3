"""The robots that Unitree's runner drives, as data.

The figures are those of the URDFs in `unitree_ros` and of the models in MuJoCo Menagerie. Where versions of a robot or
of its files differ, all are allowed. The gains and times for standing up are those of the runner's own `config.yaml`.
"""

from dataclasses import dataclass, replace

Point = tuple[float, float, float]
Range = tuple[float, float]
_X, _Y, _Z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


@dataclass(frozen=True)
class Joint:
    """A joint and its motor. Points and axes are in the base frame while all angles are 0."""

    name: str
    anchor: Point  # m
    axis: Point
    ranges: tuple[Range, ...]  # rad; the first is the maker's
    torque: Range  # the least and the most that a file gives as its limit, N m
    stand_gains: tuple[float, float]  # kp and kd while the runner stands up
    most_gains: tuple[float, float]  # the highest kp and kd that are exported: two to three times Unitree's highest

    def mirrored(self, name: str) -> "Joint":
        """The right side's. Unitree's axes all point along +x, +y or +z, so only a pitch joint keeps its range."""
        (x, y, z), (a, b, c) = self.anchor, self.axis
        if b > 0.5:
            return replace(self, name=name, anchor=(x, -y, z), axis=(-a, b, -c))
        ranges = tuple((-high, -low) for low, high in self.ranges)
        return replace(self, name=name, anchor=(x, -y, z), axis=(a, -b, c), ranges=ranges)


@dataclass(frozen=True)
class Leg:
    joints: tuple[Joint, ...]  # from hip to foot
    foot: Point  # the middle of the foot while all angles are 0, m
    sole: float  # the height of its lowest point then, m
    mass: float  # kg


@dataclass(frozen=True)
class UnitreeRobot:
    name: str
    motors: tuple[Joint, ...]  # every slot of the SDK, in its order
    legs: tuple[Leg, ...]
    mass: Range  # kg, from a tenth under the lightest version to the heaviest with a full payload
    foot_tolerance: float  # m; files give a foot different shapes, and so another middle
    stand_up: tuple[tuple[float, tuple[float, ...]], ...]  # the times in s and the poses on the way to standing
    stand_time: float  # s
    absent: frozenset[str] = frozenset()  # the slots in which this version has no motor

    @property
    def joints(self) -> dict[str, Joint]:
        return {joint.name: joint for joint in self.motors if joint.name not in self.absent}


def _right(joints: tuple[Joint, ...], left: str, right: str) -> tuple[Joint, ...]:
    return tuple(joint.mirrored(joint.name.replace(left, right, 1)) for joint in joints)


def _leg_pair(leg: Leg, left: str, right: str) -> tuple[Leg, Leg]:
    x, y, z = leg.foot
    return leg, replace(leg, joints=_right(leg.joints, left, right), foot=(x, -y, z))


def _go2_legs(end: str, x: float, *thigh: Range) -> tuple[Leg, Leg]:
    """The left and the right leg at one end."""
    calf = ((-2.7227, -0.8378),)
    joints = (
        Joint(f"{end}L_hip_joint", (x, 0.0465, 0), _X, ((-1.0472, 1.0472),), (23.7, 23.7), (60, 5), (120, 10)),
        Joint(f"{end}L_thigh_joint", (x, 0.142, 0), _Y, thigh, (23.7, 23.7), (80, 4), (160, 8)),
        Joint(f"{end}L_calf_joint", (x, 0.142, -0.213), _Y, calf, (24, 45.43), (80, 4), (160, 8)),
    )
    return _leg_pair(Leg(joints, (x - 0.002, 0.142, -0.426), -0.448, 2.07), "L_", "R_")


def _g1_joints(stand: tuple[float, float], most: tuple[float, float], *rows: tuple) -> tuple[Joint, ...]:
    return tuple(
        Joint(f"{name}_joint", at, axis, (span,), torque, stand, most) for name, at, axis, span, torque in rows
    )


_FL, _FR = _go2_legs("F", 0.1934, (-1.5708, 3.4907))
_RL, _RR = _go2_legs("R", -0.1934, (-0.5236, 4.5379), (-1.5708, 3.4907))
_GO2_LEGS = (_FR, _FL, _RR, _RL)
_GO2 = UnitreeRobot(
    "Go2",
    motors=tuple(joint for leg in _GO2_LEGS for joint in leg.joints),
    legs=_GO2_LEGS,
    mass=(13.5, 24.0),
    foot_tolerance=0.008,
    stand_up=((1.0, (0.0, 1.36, -2.65) * 4),),
    stand_time=2.0,
)

_G1_HIP = _g1_joints(
    (100, 2),
    (300, 15),
    ("left_hip_pitch", (0, 0.0645, -0.1027), _Y, (-2.5307, 2.8798), (88, 139)),
    ("left_hip_roll", (0, 0.1165, -0.1332), (0.9847, 0, 0.174), (-0.5236, 2.9671), (88, 139)),
    ("left_hip_yaw", (0.0462, 0.1165, -0.251), (-0.174, 0, 0.9847), (-2.7576, 2.7576), (88, 88)),
)
_G1_KNEE = _g1_joints((150, 4), (450, 15), ("left_knee", (0, 0.1186, -0.4393), _Y, (-0.0873, 2.8798), (139, 139)))
_G1_ANKLE = _g1_joints(
    (40, 2),
    (120, 6),
    ("left_ankle_pitch", (0, 0.1185, -0.7393), _Y, (-0.8727, 0.5236), (35, 50)),
    ("left_ankle_roll", (0, 0.1185, -0.7569), _X, (-0.2618, 0.2618), (35, 50)),
)
_G1_WAIST = _g1_joints(
    (200, 5),
    (500, 15),
    ("waist_yaw", (0, 0, 0), _Z, (-2.618, 2.618), (88, 88)),
    ("waist_roll", (-0.004, 0, 0.044), _X, (-0.52, 0.52), (35, 50)),
    ("waist_pitch", (-0.004, 0, 0.044), _Y, (-0.52, 0.52), (35, 50)),
)
_G1_ARM = _g1_joints(
    (40, 10),
    (120, 20),
    ("left_shoulder_pitch", (0, 0.1002, 0.2918), (0, 0.9612, 0.2757), (-3.0892, 2.6704), (25, 25)),
    ("left_shoulder_roll", (0, 0.1406, 0.289), _X, (-1.5882, 2.2515), (25, 25)),
    ("left_shoulder_yaw", (0, 0.1468, 0.1858), _Z, (-2.618, 2.618), (25, 25)),
    ("left_elbow", (0.0158, 0.1468, 0.1052), _Y, (-1.0472, 2.0944), (25, 25)),
    ("left_wrist_roll", (0.1158, 0.1487, 0.0952), _X, (-1.9722, 1.9722), (25, 25)),
    ("left_wrist_pitch", (0.1538, 0.1487, 0.0952), _Y, (-1.6144, 1.6144), (5, 13.4)),
    ("left_wrist_yaw", (0.1998, 0.1487, 0.0952), _Z, (-1.6144, 1.6144), (5, 13.4)),
)
_G1_LEGS = _leg_pair(Leg(_G1_HIP + _G1_KNEE + _G1_ANKLE, (0.035, 0.1185, -0.7869), -0.7919, 7.19), "left", "right")
_G1 = UnitreeRobot(
    "G1 (29 joints)",
    motors=_G1_LEGS[0].joints + _G1_LEGS[1].joints + _G1_WAIST + _G1_ARM + _right(_G1_ARM, "left", "right"),
    legs=_G1_LEGS,
    mass=(29.0, 42.0),
    foot_tolerance=0.03,
    stand_up=(),
    stand_time=3.0,
)
_G1_23_LACKS = ("waist_roll_joint", "waist_pitch_joint", "wrist_pitch_joint", "wrist_yaw_joint")
_G1_23 = replace(
    _G1, name="G1 (23 joints)", absent=frozenset(name for name in _G1.joints if name.endswith(_G1_23_LACKS))
)

ROBOTS = (_GO2, _G1, _G1_23)
