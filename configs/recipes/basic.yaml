# Each file here holds the recipes of one task, by name. A recipe is settings as in a config file, on top of the
# defaults that the keys declare. docs/training.md lists the names that a formula may use.

# For a task that names no other. It has no clips, so no style reward either.
basic:
  ppo:
    gamma: 0.98
    noise: 0.8
  amp:
    weight: 0
