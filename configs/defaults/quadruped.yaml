# What a four-legged robot changes in the defaults of docs/config.md.
amp:
  gaits: [trot]
