# The default study of `gaitscope compare`: the two shipped policies, with every other setting at its default.
seeds: 3
arms:
  mlp: {policy: mlp}
  simba: {policy: simba}
