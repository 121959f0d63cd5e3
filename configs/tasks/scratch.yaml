# Learn from random weights, with no gait clock and no warm start: only AMP says which foot moves when.
# A quick shuffle is a local optimum then, hence the pay for time in the air.
amp:
  warm_start: 0
  weight: 0.7
task:
  name: velocity
  clock: false
  rewards:
    air_time: 6.0
