"""The layouts that keep each frame in one row, under one key."""

from pathlib import Path

import numpy as np

from ...core.errors import InputError
from .recording import Content, Recording, numbers, quaternions, scalar

_TIENKUNG = 52  # values a frame for its robot's 20 joints, in both kinds of its files


def mimickit(file: Path, content: Content, notes: list[str]) -> Recording:
    frames = numbers(file, content, "frames", (None, None))
    if frames.shape[1] < 7:
        raise InputError(f"{file}: frames have {frames.shape[1]} values; they need position, rotation and joints.")
    notes.append("Recognised MimicKit's layout: position, rotation vector, and joints in the model's order.")
    fps, rotation = scalar(file, content, "fps"), quaternions(frames[:, 3:6], None)
    return Recording(file, "mimickit", fps, frames[:, :3], rotation, "converted", frames[:, 6:], joint_order="model")


def _follows(velocities: np.ndarray, values: np.ndarray) -> float:
    """The share of entries in which `velocities` have the sign of the next change of `values`, less those against."""
    agreement = np.nan_to_num(np.sign(velocities[:-1]) * np.sign(np.diff(values, axis=0)))
    return float(agreement.sum() / max(np.count_nonzero(agreement), 1))


def json_frames(file: Path, content: Content, notes: list[str]) -> Recording:
    """DeepMimic's JSON, which several projects fill with columns of their own."""
    frames, step = numbers(file, content, "Frames", (None, None)), scalar(file, content, "FrameDuration")
    width, half, fps = frames.shape[1], frames.shape[1] // 2, step and 1 / step
    if width in (19, 61):
        layout = "amp_for_hardware" if width == 61 else "motion_imitation"
        notes.append(f"Recognised the {width} columns of {layout}: by convention xyzw.")
        feet, legs = frames[:, 19:31].reshape(-1, 4, 3) if width == 61 else None, ["FR", "FL", "RR", "RL"]
        return Recording(
            file, layout, fps, frames[:, :3], frames[:, 3:7], "xyzw", frames[:, 7:19], legs=legs, feet=feet
        )
    if width % 2 == 0 and half > 6:
        joints = half - 6
        with_root = _follows(frames[:, half + 6 :], frames[:, 6:half])
        if _follows(frames[:, joints : 2 * joints], frames[:, :joints]) > max(with_root, 0.5):
            raise InputError(
                f"{file} is one of TienKung-Lab's motion_amp_expert files, which hold no pose of the root; use the "
                "file in motion_visualization that it was made from."
            )
        if width == _TIENKUNG or with_root > 0.5:
            notes.append("Recognised TienKung-Lab's layout: position, XYZ Euler angles, joints, then their velocities.")
            rotation, angles = quaternions(frames[:, 3:6], "XYZ"), frames[:, 6:half]
            return Recording(file, "tienkung", fps, frames[:, :3], rotation, "converted", angles, joint_order="model")
    raise InputError(
        f"{file}: frames have {width} values; gaitscope reads 19 (motion_imitation), 61 (AMP_for_hardware) and "
        "TienKung-Lab's poses with velocities. Save position, quaternion and joint angles as a CSV instead."
    )
