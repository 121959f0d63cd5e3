robot: quadruped
policy: mlp
seed: 0
iterations: 2
num_envs: 8
max_seconds: null
threads: 1
device: cpu
run_dir: terms_run
checkpoint_every: 10
keep_checkpoints: 10
whole_checkpoints: 2
evaluate: false
logger: tensorboard
modules: [../../examples/custom_terms.py]
max_damping: null
init_from: null
distill_from: null
distill_rounds: 200
network:
  kind: gated
  hidden: [128, 128]
  width: 64
  blocks: 1
  layer_norm: true
  residual: true
  options:
    units: 4
  normalize: true
  mirror: true
  mirror_critic: false
ppo:
  steps: 8
  epochs: 2
  minibatches: 2
  learning_rate: 0.001
  target_kl: 0.05
  gamma: 0.93
  lam: 0.8
  clip: 0.2
  entropy: 0.003
  noise: 1.3
  max_grad_norm: 1.0
  lipschitz: 0.0
  precision: float32
  threads: 1
  update: auto
amp:
  weight: 0.0
  clips: []
  gaits: [trot]
  lift: 1.0
  generated: 48
  mirror: true
  warm_start: 16
  critic_lead: 1
  hidden: [128, 64]
  learning_rate: 0.001
  gradient_penalty: 5.0
  updates: 2
  batch: 256
  replay: 4096
  read:
    fps: null
    quaternion: null
    up: null
    angles: null
    legs: null
    joint_order: null
    joints: null
    source: null
    frames: null
    ground: null
    clip: null
task:
  episode_seconds: 12.0
  action: position
  clock: null
  history: 1
  actor_obs: [command, clock, yaw_rate_error, gyro, gravity, joint_pos, joint_vel, last_action]
  critic_obs: [command, clock, gyro, gravity, joint_pos, joint_vel, last_action, base_velocity, base_height, foot_contact, foot_height, physics, height_scan]
  rewards:
    track_linear: 1.5
    track_yaw: 0.6
    gait_contact: -0.6
    gait_height: -2.0
    upright: -1.0
    base_height: -3.0
    base_wobble: -0.01
    foot_slip: -0.02
    posture: -0.1
    joint_limits: -1.0
    action_rate: -0.005
    torque: -0.2
    inertial_power: -0.05
    narrow_stance: -1.0
  fall_penalty: 2.0
  reference_starts: 0.8
  stride:
    period: null
    duty: null
    height: null
    rear_lag: null
  physics:
    control_rate: 50.0
    substeps: null
    collisions: feet
    solver: pgs
    solver_iterations: 6
    engine: auto
    foot_friction: full
  commands:
    forward: [-1.1, 1.1]
    sideways: [-0.6, 0.6]
    yaw: [-1.1, 1.1]
    standing: 0.15
    hold: [1.0, 4.0]
    from_clips: false
    ends: 0.0
  randomization:
    enabled: true
    friction: [0.4, 1.25]
    link_mass: [0.9, 1.1]
    payload: [-0.03, 0.1]
    com_shift: 0.05
    gains: [0.85, 1.15]
    delay: [0.0, 0.035]
    push_speed: 1.5
    push_every: [1.5, 4.0]
    noise: 1.0
    damping: [0.0, 1.2]
    joint_friction: [0.0, 1.5]
    armature: [0.9, 1.3]
    strength: [0.85, 1.1]
    torsion: [0.1, 1.4]
    encoder_offset: 0.03
    imu_tilt: 2.0
    gyro_bias: 0.02
    push_ramp: 50.0
  terrain:
    kinds: []
    levels: 6
    roughness: 0.05
    slope: 18.0
    stair_height: 0.1
    stair_depth: 0.3
    resolution: 0.05
  name: velocity
diagnostics:
  enabled: false
  every: 20
  pictures_every: 0
