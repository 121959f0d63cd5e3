# `paper_spot` for a small CPU, with the changes that make its policies follow commands so early. See docs/results.md.
seeds: 3
settings:
  robot: ../robots/paper_spot.yaml
  task: {name: paper, rewards: {paper_linear: 0.3}}
  num_envs: 256
  iterations: 2000
  ppo: {gamma: 0.97, lam: 0.9, target_kl: 0.02, entropy: 0.005}
arms:
  mlp: {policy: mlp, network: {hidden: [512, 256, 128], normalize: false}}
  mlp_normalised: {policy: mlp, network: {hidden: [512, 256, 128]}}
  simba: {policy: simba, network: {width: 256, blocks: 1}}
