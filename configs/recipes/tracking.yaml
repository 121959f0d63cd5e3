# A clip is not its own mirror image, so the actor is not made symmetric.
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
  task:
    history: 2
    randomization:
      delay: [0, 0.02]
      push_speed: 0.5
      com_shift: 0.03
