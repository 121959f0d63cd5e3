# mind_the_phase.yaml cut down to a laptop: the built-in quadruped, 3 million steps a run, a SimBa 128 wide.
seeds: 3
settings:
  num_envs: 256
  iterations: 500
  checkpoint_every: 50
  network: {mirror: false}
  ppo: {steps: 24, epochs: 5, noise: 1.2, entropy: 0.008, target_kl: 0.03}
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
  simba: {policy: simba, network: {width: 128}}
  simba_doubled_epochs: {policy: simba, network: {width: 128}, ppo: {epochs: 10}}
