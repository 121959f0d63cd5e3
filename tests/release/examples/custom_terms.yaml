# gaitscope train examples/custom_terms.yaml --trust
modules: [custom_terms.py]
network:
  kind: gated
  options: {units: 192}
task:
  rewards: {narrow_stance: -1.0}
  actor_obs: [command, clock, yaw_rate_error, gyro, gravity, joint_pos, joint_vel, last_action]
