# Follow the clip that `task.clip` names. The recipe is in ../defaults/tracking.yaml.
task:
  name: tracking
