# Learn from random weights, with no gait clock and no warm start: the clips shape the gait through AMP alone.
# Standing still is a strong local optimum then, hence the larger noise, short episodes and dearer tracking.
iterations: 300
ppo:
  noise: 1.2
  entropy: 0.008
  target_kl: 0.03
amp:
  warm_start: 0
  weight: 0.55
task:
  name: velocity
  clock: false
  episode_seconds: 3
  reference_starts: 0.7
  fall_penalty: 1
  rewards:
    track_linear: 1.2
    track_yaw: 0.4
    action_rate: -0.005
