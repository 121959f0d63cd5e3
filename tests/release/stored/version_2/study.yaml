seeds: 1
settings:
  {iterations: 2, num_envs: 4, threads: 1, evaluate: false, amp.weight: 0, ppo.steps: 8, ppo.precision: float32,
   task.history: 1, diagnostics.pictures_every: 0}
arms:
  mlp: {policy: mlp, network.hidden: [8]}
  simba: {policy: simba, network.width: 4}
