format_version: 3
model: unitree_go2
note: unitree_go2 differs from Menagerie's file by Unitree's speed limits, and by joint damping and friction fitted to a real Go2.
# robots/go2_description/urdf/go2_description.urdf of unitreerobotics/unitree_ros, commit d6f13aa
velocity_limit: {"*": 30.1, "*_calf_joint": 15.7}
# By least squares on the log of one hanging Go2: datasets/go2/traj_0.pt of iit-DLSLab/sim2real-robot-identification.
# That log does not determine the armature, which stays Menagerie's.
damping: {"*_hip_joint": 0.47, "*_thigh_joint": 0.19, "*_calf_joint": 0.09}
friction: {"*_hip_joint": 0.14, "*_thigh_joint": 0.23, "*_calf_joint": 0.99}
