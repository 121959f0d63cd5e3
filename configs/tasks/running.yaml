# Run at up to 3 m/s, in a trot with a flight phase. At that speed, the passive damping of Menagerie's Unitree files
# alone would take all of the motors' torque.
max_damping: 0.2
iterations: 700
checkpoint_every: 50
amp:
  weight: 0.77
task:
  name: velocity
  commands:
    forward: [-1.1, 3.4]
    hold: [1.5, 4]
  stride:
    period: 0.28
    duty: 0.45
  # At a walker's prices for effort and for crouching, 2.5 m/s pays best.
  rewards:
    track_linear: 5.0
    track_yaw: 1.5
    stutter: -3.0
    action_rate: -0.008
    base_height: -0.5
    torque: -0.05
    inertial_power: -0.01
  randomization:
    push_speed: 1.2
