# What changes for a quadruped of 0.25 m or more that has a warm start and a flat floor. It walks from the start, so the
# run can go to hard pushes and precise tracking. Its trot is quicker too, since it recovers by its next steps.
ppo:
  gamma: 0.97
  entropy: 0
amp:
  weight: 0.72
task:
  fall_penalty: 20
  randomization:
    push_speed: 2.1
    push_every: [2, 5.5]
    damping: [0, 1.5]
    torsion: [0.2, 1.7]
  rewards:
    track_linear: 3.2
    track_yaw: 2.0
    base_height: -1.5
    gait_contact: -0.8
    action_rate: -0.03
    standing_pose: -3.0
