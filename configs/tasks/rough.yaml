# Rough ground, slopes and stairs, under a curriculum. The actor feels its way; only the critic has height scans.
# To let the actor scan too, add `height_scan` to task.actor_obs.
iterations: 300
checkpoint_every: 25
ppo:
  noise: 0.7
  gamma: 0.98
  entropy: 0.006
amp:
  weight: 0.4
  lift: 1.8
task:
  name: velocity
  episode_seconds: 8
  commands:
    hold: [4, 8]
    standing: 0.05
    ends: 0
  physics:
    collisions: ground
  randomization:
    delay: [0, 0.02]
    push_speed: 0.4
    push_every: [3, 8]
  terrain:
    kinds: [rough, slopes, stairs]
    resolution: 0.04
    stair_depth: 0.32
    stair_height: 0.11
  rewards:
    gait_height: -0.4
    gait_contact: -0.2
    upright: -0.3
    base_height: -1.5
    base_wobble: -0.005
