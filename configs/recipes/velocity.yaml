# The recipe of the velocity task, its variant for two legs, and what changes in them without a warm start.
# Rewards count in the robot's own units. A small robot's speeds scale by `pace`, and an axis without joints gets no command.

velocity:
  # Wheels have over twice the range of speeds to learn.
  iterations: ${formula:'1600 if rolling_speed else 800'}
  checkpoint_every: 20
  network:
    lead_foot: true
  ppo:
    optimizer: muon
    epochs: 1
    learning_rate: 0.003
    target_kl: 0.05
    anneal: 0.5
    gamma: 0.98
    entropy: 0
    compress: 2
    # Stiff legs bounce under the noise of the actions, which hides a clean gait from the reward.
    noise: ${formula:'min(max(0.35 / max(action_force, 0.01), 0.15), 0.5)'}
  amp:
    weight: 0.6
    # Slow motors have lowered the robot's own step height, and a policy stays well under it anyway. A quick stride leaves
    # no time to come down softly from over 7.5 cm.
    lift: ${formula:'min(max(0.25 * height / step_height, 1) ** 0.5, 0.075 / step_height)'}
  task:
    critic_obs: [command, clock, gyro, gravity, joint_pos, joint_vel, last_action, base_velocity, base_height,
      foot_contact, foot_height, physics, height_scan, mean_linear_error, mean_yaw_error]
    fall_penalty: 50
    # A quick stride, since a robot recovers from a push by its next steps.
    stride:
      tempo: 1.2
    commands:
      forward: ${formula:'[end * moves_forward * (min(2.5 * pace, 0.6 * rolling_speed) or 1.1 * pace) for end in (-1, 1)]'}
      no_sideways: ${formula:'0.5 if rolling_speed else 0'}
      sideways: ${formula:'[-0.6 * pace, 0.6 * pace] if moves_sideways else [0, 0]'}
      yaw: ${formula:'[-1.1, 1.1] if turns else [0, 0]'}
      first_speed: ${formula:'0.6 * pace'}
      standing: 0.33
      one_axis: 0.3
      hold: [2, 7]
    randomization:
      push_speed: ${formula:'2 * fall_speed'}
      push_falls: 0.3
      push_ramp: 0
      push_every: [1.5, 3.5]
      delay: [0, 0.045]
      joint_friction: [0, 1.2]
      torsion: [0.3, 1.7]
      friction: [0.4, 1.6]
      payload: [-0.03, 0.14]
      encoder_offset: 0.05
      imu_tilt: 3
    rewards:
      track_linear: 2.6
      steady_linear: 2.2
      # Each further pair of legs scrubs in a turn.
      track_yaw: ${formula:'1.2 * (legs - 3)'}
      steady_yaw: 1.5
      # Stiff legs lose the ground at the least error.
      gait_contact: ${formula:'-min(0.8 * max(action_force / 0.85, 1) ** 3, 6)'}
      gait_height: -2.0
      # Slow motors and soft legs make small steps pay.
      low_step: ${formula:'-8 if step_height < min(0.2 * height, 0.1) or action_force < 0.5 else -4'}
      upright: -1.0
      base_height: -0.5
      standing_pose: -1.0
      # In a tall robot's own units a hard landing looks soft, and more of it counts as a tap.
      landing: ${formula:'-min(max(30, 100 * height, 300 * height ** 2), 75)'}
      joint_limits: -15.0
      action_rate: -0.03
      inertial_power: 0

# A biped takes longer to fall and less to unbalance. An encoder's offset is enough to make it veer, or topple when it
# stands, so its sensors err more.
biped:
  extends: velocity
  iterations: 1500
  ppo:
    noise: ${formula:'min(max(0.35 / max(action_force, 0.01), 0.25), 0.5)'}
  amp:
    gaits: [walk]
    lift: ${formula:'max(min(0.25 * height, 0.1) / step_height, 1) ** 0.5'}
    warm_start: 24
    critic_lead: 6
  task:
    commands:
      forward: ${formula:'[-0.6 * pace, 0.7 * pace] if moves_forward else [0, 0]'}
      # On two wheels it would sooner miss a sideways command than lift one.
      sideways: ${formula:'[-0.3 * pace, 0.3 * pace] if moves_sideways and not rolling_speed else [0, 0]'}
      yaw: ${formula:'[-0.6, 0.6] if turns else [0, 0]'}
      # Stopping is its hardest move.
      hold: [1, 3.5]
    randomization:
      push_speed: ${formula:'0.6 * fall_speed'}
      com_shift: 0.03
    rewards:
      track_yaw: 0.7
      steady_yaw: 2.5
      # Stiff servos would sooner march on the spot than lean into a command.
      progress: ${formula:'1.5 * min(max(action_force / 0.85, 1) ** 2, 3.3)'}
      # Feet that touch cost the same, however wide they are.
      closing_feet: ${formula:'-8 * max(0.7 / max(foot_room, 0.1), 1)'}
      action_rate: -0.1
      landing: ${formula:'-100 * min(max(height, 0.3), 0.5)'}
      standing_balance: -12.0
      gait_contact: ${formula:'-min(1.6 * max(action_force / 0.85, 1) ** 2, 4)'}

# From random weights, standing still is a strong local optimum, hence the larger noise and the dearer standing about.
# The costs that would keep a robot from its first steps come later, and so does the long horizon.
no_warm_start:
  ppo:
    noise: 1.3
    first_gamma: 0.93
    lam: 0.8
  amp:
    weight: 0.4
    warm_start: 0
  task:
    ramp: 50
    ramped: [landing, action_rate]
    rewards:
      gait_contact: -1.2
      gait_height: -4.0

velocity_no_warm_start:
  extends: [velocity, no_warm_start]
  ppo:
    learning_rate: 0.01
    target_kl: 0.1

biped_no_warm_start:
  extends: [biped, no_warm_start]
  ppo:
    first_gamma: 0.97
    noise: 0.8
  task:
    ramp: 300
