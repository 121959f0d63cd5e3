# Follow the clip that `task.clip` names. The recipe is in ../recipes/tracking.yaml.
task:
  name: tracking
