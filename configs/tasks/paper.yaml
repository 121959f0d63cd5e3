# The task of *Mind the Phase*, on its robot. The recipe is in ../recipes/paper.yaml.
robot: ../robots/paper_spot.yaml
task:
  name: paper
