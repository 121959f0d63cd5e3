# Learn from random weights, with no gait clock and no warm start: only AMP says which foot moves when.
# A quick shuffle is a local optimum then, hence the pay for time in the air. The gait forms later, so the costs come
# later too, and the robots stand less.
amp:
  warm_start: 0
  weight: 0.7
task:
  name: velocity
  clock: false
  ramp: 200
  commands:
    standing: 0.15
    hold: [1, 4]
  rewards:
    air_time: 10.0
