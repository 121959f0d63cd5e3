format_version: 1
name: frame_under_foot
model: model.mjz
forward: +x
up: +z
feet: [left_shin, right_shin]
pose:
  left_yaw: 0.0
  left_roll: 0.0
  left_pitch: -0.404165
  left_knee: 0.703562
  right_yaw: 0.0
  right_roll: 0.0
  right_pitch: -0.404165
  right_knee: 0.703562
kp:
  left_yaw: 63.45
  left_roll: 63.45
  left_pitch: 63.45
  left_knee: 63.45
  right_yaw: 63.45
  right_roll: 63.45
  right_pitch: 63.45
  right_knee: 63.45
kd:
  left_yaw: 2.203
  left_roll: 2.203
  left_pitch: 2.203
  left_knee: 2.203
  right_yaw: 2.203
  right_roll: 2.203
  right_pitch: 2.203
  right_knee: 2.203
torque_limit:
  left_yaw: 80.0
  left_roll: 80.0
  left_pitch: 80.0
  left_knee: 80.0
  right_yaw: 80.0
  right_roll: 80.0
  right_pitch: 80.0
  right_knee: 80.0
action_scale:
  left_yaw: 0.25
  left_roll: 0.25
  left_pitch: 0.25
  left_knee: 0.25
  right_yaw: 0.25
  right_roll: 0.25
  right_pitch: 0.25
  right_knee: 0.25
