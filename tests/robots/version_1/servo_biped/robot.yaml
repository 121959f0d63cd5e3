format_version: 1
name: servo_biped
model: model.mjz
forward: +x
up: +z
feet: [left_foot, right_foot]
pose:
  left_yaw: 0.0
  left_roll: 0.0
  left_pitch: -0.348004
  left_knee: 0.696009
  left_ankle: -0.348003
  right_yaw: 0.0
  right_roll: 0.0
  right_pitch: -0.348004
  right_knee: 0.696009
  right_ankle: -0.348003
kp:
  left_yaw: 2.201
  left_roll: 2.201
  left_pitch: 2.201
  left_knee: 2.201
  left_ankle: 0.8805
  right_yaw: 2.201
  right_roll: 2.201
  right_pitch: 2.201
  right_knee: 2.201
  right_ankle: 0.8805
kd:
  left_yaw: 0.04086
  left_roll: 0.04086
  left_pitch: 0.04086
  left_knee: 0.04086
  left_ankle: 0.01634
  right_yaw: 0.04086
  right_roll: 0.04086
  right_pitch: 0.04086
  right_knee: 0.04086
  right_ankle: 0.01634
torque_limit:
  left_yaw: 3.0
  left_roll: 3.0
  left_pitch: 3.0
  left_knee: 3.0
  left_ankle: 3.0
  right_yaw: 3.0
  right_roll: 3.0
  right_pitch: 3.0
  right_knee: 3.0
  right_ankle: 3.0
action_scale:
  left_yaw: 0.25
  left_roll: 0.25
  left_pitch: 0.25
  left_knee: 0.25
  left_ankle: 0.25
  right_yaw: 0.25
  right_roll: 0.25
  right_pitch: 0.25
  right_knee: 0.25
  right_ankle: 0.25
