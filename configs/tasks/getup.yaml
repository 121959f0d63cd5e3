# Get up after a drop. The recipe is in ../defaults/getup.yaml.
task:
  name: getup
