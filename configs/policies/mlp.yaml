network:
  kind: mlp
