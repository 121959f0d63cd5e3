# What changes for a robot of four legs or more whose feet graze and bounce under the teacher, as stiff sprawling legs do.
# The noise of the actions would hide that from the reward, and its feet need longer on the ground to share the weight.
ppo:
  noise: 0.15
  entropy: 0
  gamma: 0.985
  lam: 0.92
amp:
  weight: 0.6
task:
  commands:
    ends: 0
  stride:
    duty: 0.75
  randomization:
    push_speed: 0.4
  rewards:
    stutter: -8.0
    gait_contact: -4.0
    track_linear: 2.5
    track_yaw: 2.5
