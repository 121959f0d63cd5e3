# The Go2 with the gains that Unitree's own controller uses.
model: unitree_go2
kp: 25
kd: 0.5
