# Learn from random weights, with no gait clock and no warm start: only AMP says which foot moves when.
# Standing still is a strong local optimum then, hence the larger noise and short episodes. A quick shuffle is the
# next one, hence the pay for time in the air.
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
    air_time: 3.0
