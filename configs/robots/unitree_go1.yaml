format_version: 3
model: unitree_go1
note: unitree_go1 differs from Menagerie's file by Unitree's speed limits, and by joint damping and friction estimated from a real Go2.
# robots/go1_description/urdf/go1.urdf of unitreerobotics/unitree_ros, commit d6f13aa
velocity_limit: {"*": 30.1, "*_calf_joint": 20.06}
# An estimate: no Go1 was measured, and these are the values of unitree_go2.yaml.
damping: {"*_hip_joint": 0.47, "*_thigh_joint": 0.19, "*_calf_joint": 0.09}
friction: {"*_hip_joint": 0.14, "*_thigh_joint": 0.23, "*_calf_joint": 0.99}
