network:
  kind: simba
