# What a two-legged robot changes in the defaults of docs/config.md. It takes longer to fall and less to unbalance.
iterations: 400
checkpoint_every: 20
ppo:
  gamma: 0.98
  noise: 0.3
amp:
  gaits: [walk]
  warm_start: 12
  critic_lead: 6
  weight: 0.35
task:
  commands:
    forward: [-0.6, 0.7]
    sideways: [-0.3, 0.3]
    yaw: [-0.6, 0.6]
  randomization:
    push_speed: 0.2
    com_shift: 0.03
  rewards:
    track_linear: 1.0
