# The networks and the scale of *Mind the Phase* (Tommaselli et al. 2026), on our own task: 197 million steps a run.
# paper_spot.yaml has the paper's own task.
seeds: 5
settings:
  robot: boston_dynamics_spot
  num_envs: 4096
  iterations: 2000
  checkpoint_every: 100
  network: {mirror: false}
  ppo: {steps: 24, epochs: 5, minibatches: 4, gamma: 0.96, lam: 0.9, noise: 1.2, entropy: 0.008, target_kl: 0.01}
  amp: {warm_start: 0, weight: 0.55}
  task:
    clock: false
    history: 1
    episode_seconds: 3
    reference_starts: 0.7
    fall_penalty: 1
    rewards: {track_linear: 1.2, track_yaw: 0.4, action_rate: -0.005, upright: -2, foot_slip: -0.05}
    commands: {standing: 0.05, hold: [2, 6]}
    physics: {foot_friction: sliding}
    randomization:
      delay: [0, 0.015]
      push_speed: 0.4
      push_every: [3, 8]
      push_ramp: 0
      damping: [1, 1]
      joint_friction: [1, 1]
      armature: [1, 1]
      strength: [1, 1]
      torsion: [1, 1]
      encoder_offset: 0
      imu_tilt: 0
      gyro_bias: 0
arms:
  mlp: {policy: mlp, network: {hidden: [512, 256, 128], normalize: false}}
  mlp_normalised: {policy: mlp, network: {hidden: [512, 256, 128]}}
  simba: {policy: simba, network: {width: 256}}
  simba_doubled_epochs: {policy: simba, network: {width: 256}, ppo: {epochs: 10}}
