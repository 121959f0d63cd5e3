robot: quadruped
policy: mlp
seed: 0
iterations: 2
num_envs: 8
max_seconds: null
threads: 1
device: cpu
run_dir: paper_run
checkpoint_every: 50
keep_checkpoints: 10
whole_checkpoints: 2
evaluate: false
logger: tensorboard
modules: []
max_damping: null
init_from: null
distill_from: null
distill_rounds: 200
network:
  kind: mlp
  hidden: [8]
  width: 64
  blocks: 1
  layer_norm: true
  residual: true
  options: {}
  normalize: true
  mirror: false
  mirror_critic: false
ppo:
  steps: 8
  epochs: 5
  minibatches: 2
  learning_rate: 0.001
  target_kl: 0.01
  gamma: 0.99
  lam: 0.95
  clip: 0.2
  entropy: 0.0025
  noise: 1.0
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
  episode_seconds: 20.0
  action: position
  clock: false
  history: 1
  actor_obs: [base_velocity, gyro, gravity, command, joint_pos, joint_vel, last_action]
  critic_obs: [base_velocity, gyro, gravity, command, joint_pos, joint_vel, last_action]
  rewards:
    paper_gait: 0.2
    paper_linear: 0.1
    paper_yaw: 0.1
    paper_air_time: 0.1
    paper_clearance: 0.01
    paper_smoothness: -0.02
    paper_time_variance: -0.02
    paper_base_motion: -0.04
    paper_orientation: -0.06
    paper_slip: -0.01
    paper_posture: -0.014
    paper_joint_velocity: -0.0002
    paper_torque: -1.0e-05
    paper_acceleration: -2.0e-06
  fall_penalty: 0.0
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
    forward: [-2.0, 3.0]
    sideways: [-1.5, 1.5]
    yaw: [-2.0, 2.0]
    standing: 0.1
    hold: [10.0, 10.0]
    from_clips: false
    ends: 0.0
  randomization:
    enabled: true
    friction: [0.3, 1.0]
    link_mass: [1.0, 1.0]
    payload: [-0.078, 0.078]
    com_shift: 0.0
    gains: [1.0, 1.0]
    delay: [0.0, 0.008]
    push_speed: 0.5
    push_every: [10.0, 15.0]
    noise: 0.0
    damping: [1.0, 1.0]
    joint_friction: [1.0, 1.0]
    armature: [1.0, 1.0]
    strength: [1.0, 1.0]
    torsion: [1.0, 1.0]
    encoder_offset: 0.0
    imu_tilt: 0.0
    gyro_bias: 0.0
    push_ramp: 0.0
  terrain:
    kinds: []
    levels: 6
    roughness: 0.05
    slope: 18.0
    stair_height: 0.1
    stair_depth: 0.3
    resolution: 0.05
  name: paper
diagnostics:
  enabled: false
  every: 20
  pictures_every: 0
