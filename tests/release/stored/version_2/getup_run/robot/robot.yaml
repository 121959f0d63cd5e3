format_version: 2
name: quadruped
model: model.mjz
forward: +x
up: +z
feet: [FL_calf, FR_calf, RL_calf, RR_calf]
stride_frequency: 2.3298429200818145
step_height: 0.07969926454547313
pose:
  FL_hip_joint: 0.0
  FL_thigh_joint: 0.8
  FL_calf_joint: -1.6
  FR_hip_joint: 0.0
  FR_thigh_joint: 0.8
  FR_calf_joint: -1.6
  RL_hip_joint: 0.0
  RL_thigh_joint: 0.8
  RL_calf_joint: -1.6
  RR_hip_joint: 0.0
  RR_thigh_joint: 0.8
  RR_calf_joint: -1.6
kp:
  FL_hip_joint: 38.75
  FL_thigh_joint: 38.75
  FL_calf_joint: 38.75
  FR_hip_joint: 38.75
  FR_thigh_joint: 38.75
  FR_calf_joint: 38.75
  RL_hip_joint: 38.75
  RL_thigh_joint: 38.75
  RL_calf_joint: 38.75
  RR_hip_joint: 38.75
  RR_thigh_joint: 38.75
  RR_calf_joint: 38.75
kd:
  FL_hip_joint: 1.408
  FL_thigh_joint: 1.408
  FL_calf_joint: 1.408
  FR_hip_joint: 1.408
  FR_thigh_joint: 1.408
  FR_calf_joint: 1.408
  RL_hip_joint: 1.408
  RL_thigh_joint: 1.408
  RL_calf_joint: 1.408
  RR_hip_joint: 1.408
  RR_thigh_joint: 1.408
  RR_calf_joint: 1.408
torque_limit:
  FL_hip_joint: 23.7
  FL_thigh_joint: 23.7
  FL_calf_joint: 45.43
  FR_hip_joint: 23.7
  FR_thigh_joint: 23.7
  FR_calf_joint: 45.43
  RL_hip_joint: 23.7
  RL_thigh_joint: 23.7
  RL_calf_joint: 45.43
  RR_hip_joint: 23.7
  RR_thigh_joint: 23.7
  RR_calf_joint: 45.43
action_scale:
  FL_hip_joint: 0.25
  FL_thigh_joint: 0.25
  FL_calf_joint: 0.25
  FR_hip_joint: 0.25
  FR_thigh_joint: 0.25
  FR_calf_joint: 0.25
  RL_hip_joint: 0.25
  RL_thigh_joint: 0.25
  RL_calf_joint: 0.25
  RR_hip_joint: 0.25
  RR_thigh_joint: 0.25
  RR_calf_joint: 0.25
armature: 0.01
damping: 0.1
friction: 0.0
velocity_limit: 0.0
stall_torque: {}
lag: 0.0
backlash: 0.0
encoder_offset: 0.0
encoder_step: 0.0
torque_curve: {}
imu_tilt: [0.0, 0.0]
gyro_bias: [0.0, 0.0, 0.0]
legs:
  FL:
    body: FL_calf
    toes: []
    geoms: [FL_foot]
    hip: [0.1934, 0.0465, 0.0]
    tip: [0.0, 0.0, -0.213]
    length: 0.39965304160334036
    flat: false
  FR:
    body: FR_calf
    toes: []
    geoms: [FR_foot]
    hip: [0.1934, -0.0465, 0.0]
    tip: [0.0, 0.0, -0.213]
    length: 0.39965304160334036
    flat: false
  RL:
    body: RL_calf
    toes: []
    geoms: [RL_foot]
    hip: [-0.1934, 0.0465, 0.0]
    tip: [0.0, 0.0, -0.213]
    length: 0.4004979225490206
    flat: false
  RR:
    body: RR_calf
    toes: []
    geoms: [RR_foot]
    hip: [-0.1934, -0.0465, 0.0]
    tip: [0.0, 0.0, -0.213]
    length: 0.4004979225490206
    flat: false
