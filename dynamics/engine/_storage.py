"""Where the robots' numbers live: in blocks of one robot to a lane, each block in one piece of memory."""

import math
from collections.abc import Mapping

import numpy as np

from ...native import address

_BITS = ("clock", "warm")  # these hold integers too, so they are stored as bit patterns


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line."""
    memory = np.zeros(math.prod(shape) + 16, np.float32)
    return memory[-address(memory) % 64 // 4 :][: math.prod(shape)].reshape(shape)


class Blocks:
    """Named fields of `count` robots. `fields[name]` is a (blocks, lanes, *shape) view."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], count: int, lanes: int) -> None:
        self.count, self.lanes, self.size = count, lanes, sum(map(math.prod, shapes.values()))
        memory, start = aligned_zeros(-(-count // lanes), self.size, lanes), 0
        self.fields: dict[str, np.ndarray] = {}
        self.addresses: dict[str, int] = {}  # in the first block
        self.places: dict[str, int] = {}  # of each field's first vector in a block
        for name, shape in shapes.items():
            view = memory[:, start : start + math.prod(shape)].swapaxes(1, 2).reshape(len(memory), lanes, *shape)
            self.fields[name] = view.view(np.int32) if name in _BITS else view
            self.addresses[name] = address(memory) + 4 * lanes * start
            self.places[name] = start
            start += math.prod(shape)

    def __len__(self) -> int:
        return -(-self.count // self.lanes)

    def rows(self, name: str) -> np.ndarray:
        """A copy of a field, with a row for each robot."""
        field = self.fields[name]
        return field.copy().reshape(len(self) * self.lanes, *field.shape[2:])[: self.count]


def field_shapes(
    joints: int, bodies: int, shapes: int, equalities: int, groups: int, history: int, warm: int
) -> dict[str, tuple]:
    """The members of the kernel's `Robots`, with what every step reads first."""
    motor = ("torque", "kp", "kd", "torque_limit", "velocity_limit", "stall_torque", "backlash", "lag_decay")
    return {
        "qpos": (joints + 7,),
        "qvel": (joints + 6,),
        "history": (history, joints),
        **dict.fromkeys(("primed", "clock", "delay", "diverged"), ()),
        **dict.fromkeys(motor, (joints,)),
        **dict.fromkeys(("dof_damping", "dof_frictionloss", "dof_armature"), (joints + 6,)),
        "link_inertia": (joints + 1, 10),
        "contact_force": (groups, 3),
        "joint_weight": (joints,),
        "shape_weight": (shapes + equalities,),
        "friction": (shapes + 1, 3),  # the ground's comes last
        "warm": (warm,),
        "body_mass": (bodies,),
        "body_inertia": (bodies, 3),
        "body_ipos": (bodies, 3),
        "restarting": (),
    }
