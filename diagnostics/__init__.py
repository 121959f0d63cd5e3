"""Is a walking policy healthy? Rank by gait phase, feature health, jitter, alarms and reports."""

from .alarms import Alarm, AlarmThresholds, HealthAlarms
from .features import feature_health
from .gap import PhaseRank, phase_rank
from .jitter import jitter_scalars, joint_jitter
from .layout import tensorboard_layout
from .measurement import Measurement
from .plots import pictures
from .probe import Probe
from .spectra import effective_rank
from .watcher import Watcher

__all__ = [
    "Alarm",
    "AlarmThresholds",
    "HealthAlarms",
    "Measurement",
    "PhaseRank",
    "Probe",
    "Watcher",
    "effective_rank",
    "feature_health",
    "jitter_scalars",
    "joint_jitter",
    "phase_rank",
    "pictures",
    "tensorboard_layout",
]
