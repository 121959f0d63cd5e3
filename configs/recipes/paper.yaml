# The protocol of *Mind the Phase* (Tommaselli et al. 2026).
paper:
  num_envs: 4096
  iterations: 2000
  checkpoint_every: 50
  network:
    mirror: false
  ppo:
    optimizer: adam
    anneal: 0
    epochs: 5
    minibatches: 4
    target_kl: 0.01
    gamma: 0.99
    lam: 0.95
    entropy: 0.0025
    noise: 1.0
  amp:
    weight: 0
  task:
    commands:
      forward: [-2, 3]
      sideways: [-1.5, 1.5]
      yaw: [-2, 2]
      standing: 0.1
      hold: [10, 10]
      ends: 0
    randomization:
      friction: [0.3, 1]
      payload: [-0.078, 0.078]
      delay: [0, 0.008]
      push_speed: 0.5
      push_every: [10, 15]
      push_ramp: 0
      noise: 0
      link_mass: [1, 1]
      com_shift: 0
      gains: [1, 1]
      damping: [1, 1]
      joint_friction: [1, 1]
      armature: [1, 1]
      strength: [1, 1]
      torsion: [1, 1]
      encoder_offset: 0
      imu_tilt: 0
      gyro_bias: 0
