"""Messages for a gap that may not mean what it seems to."""

import math
from collections.abc import Mapping

_UNITS = {
    "rank/gap": "by the network's input",
    "rank_raw/gap": "by raw input",
    "rank_per_std/gap": "per standard deviation",
}


def gap_confounds(scalars: Mapping[str, float]) -> list[str]:
    """What one measurement's other tags say against its `rank/gap`."""
    if math.isnan(scalars["rank/gap"]):
        return []
    messages = []
    # In a task without a command to move, there is no other gap to point to.
    if (standing := scalars["rank/stance_standing_share"]) > 0.5 and scalars["rank_moving/share"] > 0:
        messages.append(
            f"Stance is mostly standing still: {standing:.0%} of its states are of robots that are told to stand, or "
            "have fallen. The gap then compares standing with moving, so read the gap of moving robots."
        )
    gaps = [scalars[tag] for tag in _UNITS]
    # Gaps that chance alone could put on either side of 0 have no sign to speak of.
    if min(gaps) < 0 < max(gaps) and max(gaps) - min(gaps) > max(2 * scalars["rank/gap_null"], 0.01):
        found = {unit: f"{scalars[tag]:+.2f}" for tag, unit in _UNITS.items()}
        if scalars["rank/gap"] == scalars["rank_raw/gap"]:
            del found[_UNITS["rank/gap"]]
        listed = ", ".join(f"{gap} {unit}" for unit, gap in found.items())
        messages.append(
            f"The gap's sign depends on the inputs' units: {listed}. Compare policies only in the same units."
        )
    return messages
