"""An export's facts under the metadata keys of mjlab's exports, for runners that were written for those."""

from typing import Any

# Our built-in terms, and the names that mjlab's velocity task has for the same quantities.
_NAMES = {
    "command": "command",
    "base_velocity": "base_lin_vel",
    "gyro": "base_ang_vel",
    "gravity": "projected_gravity",
    "joint_pos": "joint_pos",
    "joint_vel": "joint_vel",
    "last_action": "actions",
}
_TAKEN = {*_NAMES.values(), "height_scan", "foot_height", "phase"}  # names by which a reader would compute its own


def mjlab_properties(description: dict[str, Any], run_name: str) -> dict[str, str]:
    """Lists joined by commas, from the metadata of `describe_policy`; none where a reader would misread them.

    mjlab keeps a term's history together, and we a frame's terms. So each frame of a term is listed as a term without
    history, in the order of the columns: `base_ang_vel`, and later `base_ang_vel_lag1`.
    """
    joints = description["joint_names"]
    # A reader would take one joint for two, add the actions to the pose, drop the state, or take a speed for an angle.
    if (
        any("," in name for name in joints)
        or description["actions_from"] != "pose"
        or {"state", "wheels"} & {*description}
    ):
        return {}
    blocks = sorted(
        (start, _name(term) + (f"_lag{lag}" if lag else ""), term["scale"])
        for term in description["observations"]
        for lag, start in enumerate(term["offsets"])
    )
    lists = {
        "joint_names": joints,
        "joint_stiffness": description["kp"],
        "joint_damping": description["kd"],
        "default_joint_pos": description["default_pose"],
        "action_names": joints,
        "action_scale": description["action_scale"],
        "command_names": ["twist"] if description["command_ranges"] else [],
        "observation_names": [name for _, name, _ in blocks],
        "observation_terms_scale": [scale for _, _, scale in blocks],
        "observation_terms_history_length": [0] * len(blocks),
        "observation_terms_flatten_history_dim": [1] * len(blocks),
        "observation_terms_clip": ["-inf;inf"] * len(blocks),
    }
    return {"run_path": run_name} | {key: ",".join(map(str, values)) for key, values in lists.items()}


def _name(term: dict[str, Any]) -> str:
    name = term["name"]
    if name in _NAMES and not term["custom"]:
        return _NAMES[name]
    return f"gaitscope_{name}" if name in _TAKEN else name
