# Stairs, slopes, boxes and rough ground, which grow as the robots cross them. The actor feels its way; only the critic
# has height scans. To let the actor scan too, add `height_scan` to task.actor_obs.
iterations: 2400
checkpoint_every: 100
ppo:
  entropy: 0.003
  # On stairs, the falls are the lesson.
  compress: 0
amp:
  weight: 0.4
  lift: 2.4
task:
  name: velocity
  fall_penalty: 10
  history: 4
  contact_bodies: ["*"]
  stride:
    tempo: 0.85
  commands:
    hold: [4, 10]
    standing: 0.15
    forward: ${formula:'[-0.6 * pace, pace]'}
    no_sideways: 0.7
  physics:
    collisions: ground
  randomization:
    push_speed: ${formula:'1.2 * fall_speed'}
    push_falls: 0.2
    push_every: [4, 8]
  terrain:
    kinds: [stairs, stairs, stairs, slopes, boxes, rough]
    levels: 10
    resolution: 0.03
    stair_height: ${formula:'0.7 * height'}
    box_height: ${formula:'0.4 * height'}
  rewards:
    progress: 3.0
    step_clearance: 8.0
    steady_linear: 1.4
    gait_height: -5.0
    landing: -20.0
    upright: -0.3
    base_height: -5.0
    stumble: -0.5
    unwanted_contact: -0.2
