# Rough ground, slopes and stairs, under a curriculum. The actor feels its way; only the critic has height scans.
# To let the actor scan too, add `height_scan` to task.actor_obs.
iterations: 1200
checkpoint_every: 100
ppo:
  noise: 0.6
  gamma: 0.98
  entropy: 0.006
amp:
  weight: 0.35
  lift: 1.6
task:
  episode_seconds: 8
  commands:
    hold: [4, 8]
  physics:
    collisions: ground
  terrain:
    kinds: [rough, slopes, stairs]
    resolution: 0.04
    stair_depth: 0.32
    stair_height: 0.11
  rewards:
    track_linear: 1.0
    gait_height: -0.2
    gait_contact: -0.2
    upright: -0.3
    base_height: -1.5
    base_wobble: -0.005
