# The two shipped policies, with every other setting at its default: both start by imitation.
seeds: 3
arms:
  mlp: {policy: mlp}
  simba: {policy: simba}
