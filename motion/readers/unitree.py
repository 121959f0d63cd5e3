"""What the joint columns of Unitree's humanoid files stand for, by their count."""


def _both(parts: str) -> list[str]:
    return [f"{side}_{part}_joint" for side in ("left", "right") for part in parts.split()]


_ARM = "shoulder_pitch shoulder_roll shoulder_yaw elbow"

JOINT_NAMES = {
    19: [*_both("hip_yaw hip_roll hip_pitch knee ankle"), "torso_joint", *_both(_ARM)],  # H1
    29: [  # G1
        *_both("hip_pitch hip_roll hip_yaw knee ankle_pitch ankle_roll"),
        *(f"waist_{axis}_joint" for axis in ("yaw", "roll", "pitch")),
        *_both(f"{_ARM} wrist_roll wrist_pitch wrist_yaw"),
    ],
}
WIDTHS = (*JOINT_NAMES, 27)  # the last is H1-2
