# The recipes of the velocity task. tasks/velocity/recipes.py says which of them a run gets unless it names one.

# For four legs or more, on terrain or with the user's clips. All the others build on it. A small robot's speeds scale
# as those of the walk test do, and a tall one's pushes as that of the road test. An axis without joints gets no command.
velocity:
  task:
    commands:
      forward: ${formula:'[-1.1 * pace, 1.1 * pace] if moves_forward else [0, 0]'}
      sideways: ${formula:'[-0.6 * pace, 0.6 * pace] if moves_sideways else [0, 0]'}
      yaw: ${formula:'[-1.1, 1.1] if turns else [0, 0]'}
    randomization:
      push_speed: ${formula:'1.5 * pace if pace < 1 else max(1.5, round(0.85 * required_push, 1))'}

# For a quadruped of 0.25 m or more on a flat floor. It walks from the start, so the run can go to hard pushes and
# precise tracking. Its trot is quicker too, since it recovers by its next steps.
quadruped:
  extends: velocity
  ppo:
    gamma: 0.97
    entropy: 0
  amp:
    weight: 0.72
  task:
    fall_penalty: 20
    stride:
      period: ${formula:'0.83 / stride_frequency if "${amp.gaits[0]}" == "trot" else None'}
      duty: ${formula:'0.52 if "${amp.gaits[0]}" == "trot" else None'}
    randomization:
      push_speed: ${formula:'max(2.1, round(required_push, 1))'}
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

# For four legs or more whose feet graze and bounce under the teacher, as stiff sprawling legs do. The noise of the
# actions would hide that from the reward, and the feet need longer on the ground to share the weight. Steps have their
# full height even where slow motors have lowered them.
stuttering:
  extends: velocity
  ppo:
    noise: 0.15
    entropy: 0
    gamma: 0.985
    lam: 0.92
  amp:
    weight: 0.6
    lift: ${formula:'round(max(min(0.25 * height, 0.1) / step_height, 1), 2)'}
  task:
    commands:
      ends: 0
    stride:
      period: ${formula:'0.76 / stride_frequency'}
      duty: 0.75
    randomization:
      push_speed: ${formula:'1.5 * pace if pace < 1 else round(0.85 * required_push, 1) if required_push > 1.824 else 0.4'}
    rewards:
      stutter: -8.0
      gait_contact: -4.0
      track_linear: 2.5
      track_yaw: 2.5

# For two legs, on terrain or with the user's clips. A biped takes longer to fall and less to unbalance. Stopping from
# full speed is its hardest move, hence the many stops.
biped:
  extends: velocity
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
      forward: ${formula:'[-0.6 * pace, 0.7 * pace] if moves_forward else [0, 0]'}
      sideways: ${formula:'[-0.3 * pace, 0.3 * pace] if moves_sideways else [0, 0]'}
      yaw: ${formula:'[-0.6, 0.6] if turns else [0, 0]'}
      standing: 0.25
    randomization:
      push_speed: ${formula:'0.4 * pace if pace < 1 else max(0.4, round(0.85 * required_push, 1))'}
      com_shift: 0.03
    rewards:
      track_linear: 2.5
      track_yaw: 1.2
      gait_contact: -0.8
      closing_feet: -8.0

# For a biped of 0.3 m or more on a flat floor. Its sensors err by more than the road test's, since an encoder's offset
# is enough to make it veer, or topple when it stands.
tall_biped:
  extends: biped
  iterations: 2000
  amp:
    weight: 0.84
  task:
    critic_obs: [command, clock, gyro, gravity, joint_pos, joint_vel, last_action, base_velocity, base_height,
      foot_contact, foot_height, physics, height_scan, mean_yaw_error]
    randomization:
      payload: [-0.03, 0.14]
      encoder_offset: 0.05
      imu_tilt: 3
    rewards:
      track_yaw: 0.7
      steady_yaw: 1.2
      standing_balance: -8.0

# For a biped under 0.3 m. It topples onto its swinging foot before that has risen, and its servos are slow, so that
# small safe steps would pay best. Its stride is quicker too.
small_biped:
  extends: biped
  ppo:
    gamma: 0.96
  amp:
    lift: 1.3
    weight: 0.65
  task:
    fall_penalty: 3
    stride:
      period: ${formula:'0.76 / stride_frequency'}
    randomization:
      push_speed: 0.2
    rewards:
      track_linear: 3.0
      track_yaw: 1.5
      gait_height: -12.0

# For learning from random weights. Standing still is a strong local optimum then, hence the larger noise and the dearer
# stepping. The size of an iteration stays, so that arms of a study with and without a warm start have equal budgets.
velocity_no_warm_start:
  extends: velocity
  ppo:
    noise: 1.3
    gamma: 0.93
    lam: 0.8
    target_kl: 0.05
  amp:
    weight: 0.4
    warm_start: 0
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

biped_no_warm_start:
  extends: [velocity_no_warm_start, biped]
  ppo:
    gamma: 0.97
    noise: 0.8
  amp:
    weight: 0.4
    warm_start: 0

small_biped_no_warm_start:
  extends: [biped_no_warm_start, small_biped]
