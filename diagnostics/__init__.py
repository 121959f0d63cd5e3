"""Is a walking policy healthy? Rank by gait phase, feature health, jitter, alarms and reports."""

from .alarms import Alarm, HealthAlarms
from .chatter import Chatter, chatter_scalars, joint_chatter
from .delay_loop import DelayLoop
from .features import feature_health
from .gap import PhaseRank, phase_rank
from .jitter import jitter_scalars, joint_jitter, segment_jitter
from .layout import headline_scalars, tensorboard_layout
from .measurement import Measurement
from .monitor import Monitor
from .plots import pictures
from .probe import Probe
from .report import RunRecord, compare_runs, write_report
from .runners import rsl_rl_probe
from .shake import Shake, describe_shake, eigenvalue_chart, shake_margin
from .spectra import effective_rank
from .thresholds import AlarmThresholds
from .tracker import NON_SENSORS, RankTracker

__all__ = [
    "NON_SENSORS",
    "Alarm",
    "AlarmThresholds",
    "Chatter",
    "DelayLoop",
    "HealthAlarms",
    "Measurement",
    "Monitor",
    "PhaseRank",
    "Probe",
    "RankTracker",
    "RunRecord",
    "Shake",
    "chatter_scalars",
    "compare_runs",
    "describe_shake",
    "effective_rank",
    "eigenvalue_chart",
    "feature_health",
    "headline_scalars",
    "jitter_scalars",
    "joint_chatter",
    "joint_jitter",
    "phase_rank",
    "pictures",
    "rsl_rl_probe",
    "segment_jitter",
    "shake_margin",
    "tensorboard_layout",
    "write_report",
]
