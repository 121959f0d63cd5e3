"""What the nameless joint columns of Unitree's humanoids stand for, in each variant of each robot."""

import re
from dataclasses import dataclass

_SYNONYMS = {"torso": "waistyaw", "waist": "waistyaw", "leftankle": "leftanklepitch", "rightankle": "rightanklepitch"}


def plain_name(name: str) -> str:
    """A joint's name without what does not count in a match: case, punctuation and the word 'joint'."""
    name = re.sub(r"[\W_]|joint|dof", "", name.lower())
    return _SYNONYMS.get(name, name)


@dataclass(frozen=True)
class Variant:
    """A humanoid's joints in its model's order: left leg, right leg, waist, left arm, right arm."""

    name: str
    leg: str
    waist: str
    arm: str

    def joints(self, breadth_first: bool = False) -> list[str]:
        def limbs(parts: str, start: int) -> list[tuple[int, str]]:
            return [(start + i, f"{side}_{part}") for side in ("left", "right") for i, part in enumerate(parts.split())]

        waist = list(enumerate(self.waist.split()))
        levels = [*limbs(self.leg, 0), *waist, *limbs(self.arm, len(waist))]
        return [f"{name}_joint" for _, name in sorted(levels, key=lambda joint: joint[0] * breadth_first)]


_G1_LEG = "hip_pitch hip_roll hip_yaw knee ankle_pitch ankle_roll"
_WAIST = "waist_yaw waist_roll waist_pitch"
_ARM = "shoulder_pitch shoulder_roll shoulder_yaw elbow"
_LONG_ARM = f"{_ARM} wrist_roll wrist_pitch wrist_yaw"
_HAND = "hand_thumb_0 hand_thumb_1 hand_thumb_2 hand_middle_0 hand_middle_1 hand_index_0 hand_index_1"

G1_23 = Variant("G1 with 23 joints", _G1_LEG, "waist_yaw", f"{_ARM} wrist_roll")
G1_WITHOUT_WRISTS = Variant("G1 without wrists", _G1_LEG, _WAIST, _ARM)  # ASAP's and PBHC's; 23 joints too
VARIANTS = (
    Variant("H1", "hip_yaw hip_roll hip_pitch knee ankle", "torso", _ARM),
    Variant("H1-2", "hip_yaw hip_pitch hip_roll knee ankle_pitch ankle_roll", "torso", _LONG_ARM),
    Variant("G1", _G1_LEG, _WAIST, _LONG_ARM),
    Variant("G1 with a locked waist", _G1_LEG, "waist_yaw", _LONG_ARM),
    Variant("G1 with hands", _G1_LEG, _WAIST, f"{_LONG_ARM} {_HAND}"),
    G1_23,
    G1_WITHOUT_WRISTS,
)


def variants_with(count: int) -> tuple[Variant, ...]:
    return tuple(variant for variant in VARIANTS if len(variant.joints()) == count)


def variant_of(names: list[str]) -> Variant | None:
    """The variant that has these joints and no others, in any order."""
    found = set(map(plain_name, names))
    return next((variant for variant in VARIANTS if found == set(map(plain_name, variant.joints()))), None)
