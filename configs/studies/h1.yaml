# Does SimBa stay smoother than an MLP on a humanoid?
seeds: 3
settings:
  robot: unitree_h1
  iterations: 80
  checkpoint_every: 40
arms:
  mlp: {policy: mlp}
  simba: {policy: simba}
