# Stairs, slopes, boxes and rough ground, which grow as the robots cross them. The actor feels its way; only the critic
# has height scans. To let the actor scan too, add `height_scan` to task.actor_obs.
iterations: 2400
checkpoint_every: 100
ppo:
  entropy: 0.003
amp:
  weight: 0.4
  lift: 1.5
task:
  name: velocity
  fall_penalty: 10
  contact_bodies: ["*"]
  stride:
    tempo: 1
  commands:
    hold: [4, 10]
    standing: 0.1
    one_axis: 0.5
  physics:
    collisions: ground
  randomization:
    push_falls: 0.15
    push_every: [4, 10]
  terrain:
    kinds: [stairs, stairs, stairs, slopes, boxes, rough]
    levels: 10
    resolution: 0.03
    stair_height: ${formula:'0.7 * height'}
    box_height: ${formula:'0.4 * height'}
  rewards:
    gait_height: -0.8
    upright: -0.3
    stumble: -1.0
    unwanted_contact: -0.2
