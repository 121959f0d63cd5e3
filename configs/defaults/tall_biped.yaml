# What changes for a biped of 0.3 m or more that has a warm start and a flat floor. Its sensors err by more than the road
# test's, since an encoder's offset is enough to make it veer, or topple when it stands.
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
