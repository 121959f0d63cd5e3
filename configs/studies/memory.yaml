# Does memory pay for its slower training? Each arm gets the same time, and so its own number of iterations.
seeds: 3
seconds: 120
arms:
  mlp: {policy: mlp}
  simba: {policy: simba}
  gru: {policy: gru}
