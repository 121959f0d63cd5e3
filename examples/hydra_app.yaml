# The config of hydra_app.py. It may hold any of gaitscope's keys, and `extends`.
robot: quadruped
policy: mlp
seed: 0
iterations: 100
run_dir: runs/hydra/${policy}-${seed}
