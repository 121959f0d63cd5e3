"""Reference motions: clips, the gait generator, and the library that training draws from."""

from .clip import Clip
from .gaits import Gait, find_gait, generate_clips
from .library import MotionLibrary

__all__ = ["Clip", "Gait", "MotionLibrary", "find_gait", "generate_clips"]
