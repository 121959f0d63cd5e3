# The protocol of *Mind the Phase* (Tommaselli et al. 2026) at its own scale: 197 million steps a run.
# docs/study.md lists what differs from the paper, and the smaller version that has been run.
seeds: 5
settings:
  robot: boston_dynamics_spot
  num_envs: 4096
  iterations: 2000
  checkpoint_every: 100
  network: {mirror: false}
  ppo: {steps: 24, epochs: 5, noise: 1.2, entropy: 0.008, target_kl: 0.01}
  amp: {warm_start: 0, weight: 0.55}
  task:
    clock: false
    history: 1
    episode_seconds: 3
    reference_starts: 0.7
    fall_penalty: 1
    rewards: {track_linear: 1.2, track_yaw: 0.4, action_rate: -0.005}
arms:
  mlp: {policy: mlp, network: {hidden: [512, 256, 128], normalize: false}}
  mlp_normalised: {policy: mlp, network: {hidden: [512, 256, 128]}}
  simba: {policy: simba, network: {width: 256}}
  simba_doubled_epochs: {policy: simba, network: {width: 256}, ppo: {epochs: 10}}
