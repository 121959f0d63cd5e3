# Spot as the task of *Mind the Phase* has it. Menagerie's weighs 50 kg, and sinks under these gains.
format_version: 2
model: boston_dynamics_spot
mass: 32
stiff_feet: true
pose: {"?l_hx": 0.1, "?r_hx": -0.1, "f?_hy": 0.9, "h?_hy": 1.1, "*_kn": -1.5}
kp: 60
kd: 1.5
action_scale: 0.2
torque_limit: {"*": 45, "*_kn": 113}
torque_curve:
  "*_kn": [[-2.79, 0.327], [-2.28, 0.699], [-1.77, 0.947], [-1.44, 1], [-1.01, 0.903], [-0.5, 0.54], [-0.25, 0.274]]
