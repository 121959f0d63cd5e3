# What a two-legged robot changes in the defaults of docs/config.md. It takes longer to fall and less to unbalance.
# Stopping from full speed is its hardest move, hence the many stops.
iterations: 1200
checkpoint_every: 20
ppo:
  gamma: 0.98
  noise: 0.3
amp:
  gaits: [walk]
  warm_start: 24
  critic_lead: 6
  weight: 0.72
task:
  commands:
    forward: [-0.6, 0.7]
    sideways: [-0.3, 0.3]
    yaw: [-0.6, 0.6]
    standing: 0.25
  randomization:
    push_speed: 0.4
    com_shift: 0.03
  rewards:
    track_linear: 2.5
    track_yaw: 1.2
    gait_contact: -0.8
    closing_feet: -8.0
