# The default study of `gaitscope compare`: the two shipped policies, with no warm start to shape what is measured.
seeds: 5
settings:
  amp: {warm_start: 0}
arms:
  mlp: {policy: mlp}
  simba: {policy: simba}
