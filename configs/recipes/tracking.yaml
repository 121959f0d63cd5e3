# A clip is not its own mirror image, so the actor is not made symmetric. A long clip leaves little room for falls,
# so the step shrinks over the last half of the run, and links are kept apart, since they collide in the test alone.
tracking:
  extends: basic
  iterations: 1600
  checkpoint_every: 50
  network:
    mirror: false
  ppo:
    gamma: 0.98
    lam: 0.9
    noise: 0.4
    optimizer: muon
    learning_rate: 0.003
    target_kl: 0.04
    anneal: 0.5
  task:
    rewards:
      clip_self_contact: -3.0
    history: 2
    randomization:
      delay: [0, 0.02]
      push_speed: 0.5
      com_shift: 0.03
