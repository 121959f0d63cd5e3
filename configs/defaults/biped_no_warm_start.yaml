# What a two-legged robot changes in biped.yaml when it learns from random weights.
ppo:
  gamma: 0.97
  noise: 0.8
amp:
  weight: 0.4
