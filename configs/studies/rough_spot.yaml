# Does SimBa stay smoother than an MLP on another robot and on rough ground?
seeds: 3
settings:
  robot: boston_dynamics_spot
  iterations: 80
  checkpoint_every: 40
  task: {terrain: {kinds: [rough], levels: 1, resolution: 0.1}}
arms:
  mlp: {policy: mlp}
  simba: {policy: simba}
