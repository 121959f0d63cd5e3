getup:
  extends: basic
  iterations: 1000
  checkpoint_every: 50
  ppo:
    lam: 0.9
    noise: 1.2
  task:
    physics:
      collisions: ground
    randomization:
      push_speed: 0.5
