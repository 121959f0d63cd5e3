robot: quadruped
policy: mlp
seed: 0
iterations: 2
num_envs: 8
max_seconds: null
threads: 1
device: cpu
run_dir: tracking_run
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
  epochs: 2
  minibatches: 2
  learning_rate: 0.001
  target_kl: 0.02
  gamma: 0.98
  lam: 0.9
  clip: 0.2
  entropy: 0.003
  noise: 0.4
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
  name: tracking
  episode_seconds: 12.0
  action: position
  history: 1
  actor_obs: [command, clip_orientation, gyro, gravity, joint_pos, joint_vel, last_action]
  critic_obs: [command, clip_orientation, gyro, gravity, joint_pos, joint_vel, last_action, clip_bodies, clip_progress, base_velocity, foot_contact, physics]
  rewards:
    clip_trunk_position: 0.5
    clip_trunk_orientation: 0.5
    clip_body_positions: 1.0
    clip_body_orientations: 1.0
    clip_linear_velocities: 1.0
    clip_angular_velocities: 1.0
    action_change: -0.1
    past_range: -10.0
  fall_penalty: 0.0
  physics:
    control_rate: 50.0
    substeps: null
    collisions: feet
    solver: pgs
    solver_iterations: 6
    engine: auto
    foot_friction: full
  randomization:
    enabled: true
    friction: [0.4, 1.25]
    link_mass: [0.9, 1.1]
    payload: [-0.03, 0.1]
    com_shift: 0.03
    gains: [0.85, 1.15]
    delay: [0.0, 0.02]
    push_speed: 0.5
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
  clip: plan.npz
  warm_start: 1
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
diagnostics:
  enabled: false
  every: 20
  pictures_every: 0
