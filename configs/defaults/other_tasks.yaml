# What a task other than `velocity` changes in the defaults of docs/config.md. It has no clips, so no warm start either.
ppo:
  gamma: 0.98
  noise: 0.8
amp:
  weight: 0
