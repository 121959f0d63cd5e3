# Get up after a drop. The recipe is in ../recipes/getup.yaml.
task:
  name: getup
