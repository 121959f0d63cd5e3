# What changes for a biped under 0.3 m. It topples onto its swinging foot before that has risen, and its servos are
# slow, so that small safe steps would pay best. Its stride is quicker too.
ppo:
  gamma: 0.96
amp:
  lift: 1.3
  weight: 0.65
task:
  fall_penalty: 3
  randomization:
    push_speed: 0.2
  rewards:
    track_linear: 3.0
    track_yaw: 1.5
    gait_height: -12.0
