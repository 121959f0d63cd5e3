# What learning from random weights (amp.warm_start=0, or amp.weight=0) changes in the defaults of docs/config.md.
# Standing still is a strong local optimum then, hence the larger noise and the dearer stepping.
# The size of an iteration stays, so that arms of a study with and without a warm start have equal budgets.
ppo:
  noise: 1.3
  gamma: 0.93
  lam: 0.8
  target_kl: 0.05
amp:
  weight: 0.4
task:
  fall_penalty: 2
  commands:
    ends: 0
    standing: 0.15
    hold: [1, 4]
  rewards:
    gait_contact: -0.6
    gait_height: -2.0
    upright: -1.0
    action_rate: -0.005
