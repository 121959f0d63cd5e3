# The study `memory` on stairs, which the actor cannot see and may remember. The steps that it climbs decide.
seeds: 3
seconds: 300
measures: [highest_step_up, highest_step_down, push_margin, velocity_rmse]
settings:
  extends: rough
  task: {terrain: {kinds: [stairs]}}
arms:
  mlp: {policy: mlp}
  simba: {policy: simba}
  gru: {policy: gru}
