# Run at up to 3 m/s, in a trot with a flight phase. At that speed, the passive damping of Menagerie's Unitree files
# alone would take all of the motors' torque.
max_damping: 0.2
iterations: 1600
checkpoint_every: 50
task:
  name: velocity
  commands:
    forward: [-1.1, 3.1]
  stride:
    tempo: 1.45
    duty: 0.45
  # At a walker's prices for landing and effort, a lower speed pays best.
  rewards:
    progress: 3.0
    landing: -9.0
    action_rate: -0.01
    torque: -0.05
