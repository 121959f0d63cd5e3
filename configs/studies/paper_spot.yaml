# The task, the networks and the scale of *Mind the Phase* (Tommaselli et al. 2026): 197 million steps a run.
# The recipe is in ../recipes/paper.yaml, and docs/results.md lists what differs from the paper.
seeds: 5
settings:
  robot: ../robots/paper_spot.yaml
  task: {name: paper}
arms:
  mlp: {policy: mlp, network: {hidden: [512, 256, 128], normalize: false}}
  mlp_normalised: {policy: mlp, network: {hidden: [512, 256, 128]}}
  simba: {policy: simba, network: {width: 256, blocks: 1}}
  simba_doubled_epochs: {policy: simba, network: {width: 256, blocks: 1}, ppo: {epochs: 10}}
