"""Rank, feature health and jitter of a policy trained elsewhere, on its recording."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...core.errors import InputError, unknown
from ...core.text import gap_text, number, printable, table
from ...diagnostics import Probe, RankTracker, jitter_scalars
from ...diagnostics.jitter import windows
from .exports import MAX_MISMATCH, mismatch
from .loading import load_policy, named_inputs
from .recording import Recording, read_recording
from .replay import Replay

_FEW_ROBOTS, _STRETCH = 16, 100  # with fewer robots, the interval resamples stretches of this many steps
_NON_SENSOR = re.compile("command|cmd|clock|phase|action", re.IGNORECASE)
_ROWS = {
    "rank/": "rank",
    "rank_moving/": "moving robots only",
    "rank_sensors/": "sensor inputs only",
    "rank_per_std/": "per standard deviation",
}


def diagnose_policy(
    policy: str,
    recording: str,
    activation: str | None,
    trust: bool,
    seed: int,
    non_sensors: Sequence[str] | None = None,
) -> dict[str, Any]:
    data, messages = read_recording(recording, named_inputs(policy))
    loaded = load_policy(policy, replay := Replay(data, recording, seed), activation, trust)
    messages += loaded.notes + replay.notes
    if replay.answers is not None:
        messages += _check_actions(loaded.probe, replay.trial, replay.answers)

    groups = {name: [i for i, own in enumerate(data.input_names) if own == name] for name in data.input_names}
    if non_sensors is None:
        if non_sensors := list(filter(_NON_SENSOR.search, groups)):
            messages.append(f"{_ROWS['rank_sensors/']}: all but {', '.join(non_sensors)}; see --non-sensors.")
    elif not groups:
        raise InputError(f"--non-sensors needs named inputs; add 'input_names' to {recording}.")
    elif strangers := [name for name in non_sensors if name not in groups]:
        raise unknown("input", strangers[0], list(groups))
    tracker = RankTracker(data.foot_names, None, groups, seed, non_sensors=non_sensors)
    moving = np.ones(data.obs.shape[:2], bool) if data.moving is None else data.moving
    try:
        scalars, remarks = measure_ranks(
            tracker, loaded.probe, replay.rows, data.contacts[replay.span], moving[replay.span]
        )
    except ValueError as error:
        raise InputError(f"{policy}: {error}") from None
    if loaded.probe.used_differences and loaded.kind != "ONNX":
        messages.append("Autograd does not follow all of this network, so its Jacobian comes from finite differences.")
    # Without `moving` nobody knows who stands, and the normaliser of an export cannot be left out.
    unknowable = ("rank_moving/", "rank/stance_standing") * (data.moving is None)
    unknowable += ("rank_no_normalizer/",) * (loaded.kind != "rsl_rl")
    scalars = {tag: value for tag, value in scalars.items() if not tag.startswith(unknowable)}
    messages += remarks
    jitter, remarks = _jitter(data)
    steps, robots = data.obs.shape[:2]
    facts = {"policy": policy, "kind": loaded.kind, "recording": recording, "steps": steps, "robots": robots}
    return facts | {"seed": seed, "diagnostics": scalars | jitter, "messages": messages + remarks}


def measure_ranks(
    tracker: RankTracker, probe: Probe, obs: np.ndarray, contacts: np.ndarray, moving: np.ndarray
) -> tuple[dict[str, float], list[str]]:
    """The tags of (T, N, ...) recorded steps, and messages that start with their row in `describe_ranks`."""
    tracker.record(*(torch.from_numpy(_stretches(values)) for values in (obs, contacts, moving)))
    found = tracker.measure(probe)
    rows = {text: _ROWS[family] for text, family in found.message_families.items()}
    return found.scalars, [f"{rows[text]}: {text}" if text in rows else text for text in found.messages]


def _stretches(values: np.ndarray) -> np.ndarray:
    """(T, N, ...) of a few robots as (about 100, many, ...): stretches far enough apart to count as independent."""
    if values.shape[1] >= _FEW_ROBOTS:
        return values
    count = max(1, len(values) // _STRETCH)
    return np.concatenate(np.split(values[len(values) % count :], count), axis=1)


def _check_actions(probe: Probe, obs: torch.Tensor, recorded: torch.Tensor) -> list[str]:
    computed = probe.outputs(obs)
    if computed.shape != recorded.shape:
        raise InputError(
            f"the policy has {computed.shape[1]} actions and the recording {recorded.shape[1]}; record its own output."
        )
    if (share := mismatch(computed, recorded)) <= MAX_MISMATCH:
        return []
    return [
        f"The policy's actions differ from the recorded ones by {share:.0%} of their spread. Check the activation, "
        "that 'obs' is not normalised, and that 'actions' answer the same step's 'obs' without exploration noise."
        + " A recurrent policy needs every step, and 'resets' at each episode's first."
        * bool(probe.state_size)
    ]


def _jitter(data: Recording) -> tuple[dict[str, float], list[str]]:
    if data.joint_pos is None or data.dt is None or len(data.joint_pos) < 4:
        return {}, ["Jitter needs 'joint_pos' and 'dt' in the recording, over 2 s or more."]
    positions = windows(data.joint_pos, data.dt)
    actions = None if data.actions is None else windows(data.actions, data.dt)
    valid = np.isfinite(positions).all(axis=(0, 2))
    if data.resets is not None:
        valid &= ~windows(data.resets[..., None], data.dt)[1:].any(axis=(0, 2))
    remarks = [] if valid.any() else ["jitter: There is none, since every window of 2 s holds a reset or a NaN."]
    if data.dt >= 0.05:
        remarks.append("jitter: Steps of 0.05 s or more cannot show jitter, which is the power above 10 Hz.")
    return jitter_scalars(positions, actions, None, data.dt, data.joint_names, valid), remarks


def describe_policy(result: dict[str, Any]) -> str:
    """The result of `diagnose_policy`, for a terminal."""
    title = f"{result['policy']} ({result['kind']}), on {result['steps']:,} steps x {result['robots']:,} robots"
    parts = [title, describe_ranks(result["diagnostics"]), "\n".join(map(printable, result["messages"]))]
    return "\n\n".join(filter(None, parts))


def describe_ranks(scalars: dict[str, float]) -> str:
    """The ranks by phase and the other main tags, as tables."""
    ranks = [
        [label, *(number(scalars[family + phase], ".2f") for phase in ("swing", "stance")), gap_text(scalars, family)]
        for family, label in _ROWS.items()
        if f"{family}swing" in scalars
    ]
    if legs := [tag.removesuffix("gap") for tag in scalars if tag.startswith("rank_leg/") and tag.endswith("_gap")]:
        swing, stance = (float(np.mean([scalars[leg + phase] for leg in legs])) for phase in ("swing", "stance"))
        ranks.append(
            ["each leg by its own foot", number(swing, ".2f"), number(stance, ".2f"), number(swing - stance, "+.2f")]
        )
    counts = ["states", *(number(scalars.get(f"rank/count_{phase}"), ",.0f") for phase in ("swing", "stance")), ""]
    others = {
        "features/actor_rank": ("feature rank", ".1f"),
        "features/actor_dormant": ("dormant units", ".0%"),
        "sensitivity/all_sensors": ("sensors' share of the sensitivity", ".0%"),
        "jitter/joint_hann": ("jitter under a Hann taper", ".2g"),
        "jitter/joint": ("jitter, untapered", ".4f"),
    }
    figures = [[label, number(scalars[tag], form)] for tag, (label, form) in others.items() if tag in scalars]
    return f"{table([['', 'swing', 'stance', 'gap (95% interval)'], *ranks, counts])}\n\n{table(figures)}".strip("\n")
