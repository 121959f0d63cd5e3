"""The numbers at which alarms fire, each with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AlarmThresholds:
    """When alarms fire. References such as a peak are medians of `patience` measurements, taken after the warm-up."""

    warmup_iterations: int = 40
    """Only the optimiser and falls are judged in these, since ranks fall from their start and the gait is forming."""
    climbing_gain: float = 0.05
    """While the reward gains this share of itself between the halves of `window`, the gait is still forming, and the
    alarms on mild jitter, sensors, curricula and the discriminator wait."""
    window: int = 40
    """Logged values of the reward, and of AMP's figures, that are judged together."""
    patience: int = 3
    """Measurements in a row that must agree."""
    collapse_ratio: float = 0.5
    """Of the peak of the policy's rank, or of the actor's feature rank once that is no more than the actions."""
    collapse_floor: float = 0.25
    """Of the policy's highest possible rank, or the first feature rank; catches a collapse during the warm-up."""
    inflation_ratio: float = 1.3
    """Of the feature rank when the gap was widest: about half the 66% rise that over-training gave in the paper."""
    established_gap: float = 0.5
    """A smaller gap, or one whose interval holds 0, is not there to be lost."""
    vanished_ratio: float = 0.25
    """Of the widest gap."""
    dormant_share: float = 0.4
    """A fresh ReLU layer may have a fifth of its units dormant; ELU and LayerNorm have next to none."""
    jitter_ratio: float = 2.0
    """Of the lowest jitter, and of the absolute power at that time. Jitter is judged only where there is no chatter."""
    jitter_floor: float = 0.04
    """About three times what leakage alone gives a smooth gait, so that it also serves where jitter is untapered."""
    jitter_loud: float = 0.1
    """The floor while the reward climbs, since a gait that is forming may shake."""
    motion_floor: float = 0.03
    """RMS joint motion in rad. Below it the robot stands, and jitter is a ratio of two noises."""
    starved_patience: int = 3
    """Measurements in a row in which a foot takes no steps."""
    discriminator_accuracy: float = 0.98
    style_floor: float = 0.1
    """The style reward of a discriminator score of −0.9, where −1 is certainty."""
    style_progress: float = 0.01
    """A style reward that gains this much between the halves of the window is still being learned."""
    sensor_share: float = 0.0
    """Of the policy's sensitivity. No value tells a blind policy from a sound one in general, so 0 turns it off."""
    jitter_surge: float = 10.0
    """Of the lowest jitter. Past it a smooth gait has been lost, whether or not the reward climbs."""
    jitter_surge_share: float = 0.5
    """Of `jitter_floor`: the floor after such a surge. It is three times the tapered jitter of a rough healthy run."""
    lift_share: float = 0.02
    """Of a moving robot's time. A foot that is up for less takes no steps."""
    kl_limit: float = 0.5
    """A KL divergence above this, and above `kl_ratio` times its target, has blown up."""
    kl_ratio: float = 10.0
    kl_surge: float = 10.0
    """Times that limit: one such update is enough to lose a policy, so the alarm does not wait for more."""
    rate_floor: float = 1e-5
    """The least that PPO's adaptive learning rate can be, here and in rsl_rl."""
    rate_patience: int = 5
    """Iterations in a row. The rate crosses its whole range in two, so a passing shock is over by then."""
    falls_rise: float = 0.3
    """Share of the trial's robots, beyond the fewest that fell while the policy moved."""
    chatter_limit: float = 0.25
    """In rad. A smooth gait has a few hundredths, a rough one up to 0.15, and thrashing 1 or more."""
    chatter_patience: int = 2
    shake_margin: float = 0.04
    """In seconds: the least that the road test passes."""
    stall_window: int = 150
    """Iterations. A healthy run's curriculum may rest for 100, while its gait forms."""
    stall_gain: float = 0.005
    """A curriculum that gains less of its full value in that window stands still."""
    far_enough: float = 0.9
    """Of a curriculum's full value; it may rest above this."""
    far_enough_pushes: float = 0.15
    """Pushes rightly stop growing where they fell the robots. They start at 0.2, and their floor is 0.1."""
    far_enough_terrain: float = 0.4
    """Robots that pass the last level go to a random one, so the mean levels off near 0.6."""
