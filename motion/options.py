"""What a user can say about a clip file. The trainer's config embeds this, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from ..core.errors import InputError
from ..core.options import Group, option

MAX_BYTES = 256 * 2**20  # of a file, and of what it unpacks to
MAX_TEXT_BYTES = 128 * 2**20
MAX_FRAMES = 200_000
MAX_VALUES = 32_000_000  # in one array
MAX_FPS = 10_000
STRIDE_RANGES = {"period": (0.1, 10), "duty": (0.05, 0.95), "height": (0.001, 2)}  # of a gait clock: s, share, m

GaitName = Literal["trot", "pace", "walk"]


@dataclass
class ReadOptions(Group):
    """The options for reading a clip file. Where one is None, the file or its layout's convention decides."""

    fps: float | None = option(None, "Frames per second of the file.", 1, MAX_FPS)
    quaternion: Literal["wxyz", "xyzw"] | None = option(None, "Order of the root's quaternion in the file.")
    up: Literal["z", "y"] | None = option(None, "The world's up axis in the file.")
    angles: Literal["radians", "degrees"] | None = option(None, "Unit of the file's joint angles.")
    legs: list[str] | None = option(None, "Order of the legs in a file without names, such as [FR, FL, RR, RL].")
    joint_order: Literal["model", "breadth_first", "g1_23dof", "g1_without_wrists"] | None = option(
        None, "Order of the joints in a file without names: the model's, Isaac's breadth-first one, or a 23-joint G1's."
    )
    joints: list[str] | None = option(None, "The name of each joint column of the file, in order.")
    source: str | None = option(
        None, "The robot that the file was made for, if another: retarget from it.", path=True, or_name=True
    )
    frames: tuple[int, int] | None = option(None, "The first and the last frame to keep, from 0.", 0, MAX_FRAMES)
    ground: bool | None = option(None, "Move the clip up or down until its feet touch z = 0; by default, if near.")
    clip: str | None = option(None, "Which clip to read from a file of several: its name, or a part of that.")

    def __post_init__(self) -> None:
        if self.legs is not None:
            self.legs = " ".join(self.legs).replace(",", " ").upper().split()
            if sorted(self.legs) != ["FL", "FR", "RL", "RR"]:
                raise InputError(f"'legs' must list FL, FR, RL and RR once each, in the file's order, not {self.legs}.")
        if sum(getattr(self, key) is not None for key in ("legs", "joint_order", "joints")) > 1:
            raise InputError("'legs', 'joint_order' and 'joints' each say which column is which joint; give only one.")
