# What a two-legged robot changes in the defaults of docs/config.md.
iterations: 1000
checkpoint_every: 50
amp:
  gaits: [walk]
task:
  commands:
    forward: [-0.6, 0.7]
    sideways: [-0.3, 0.3]
    yaw: [-0.6, 0.6]
  randomization:
    push_speed: 0.2
    com_shift: 0.03
