format_version: 3
model: humanoid
# The G1's: robots/g1_description/g1_29dof_rev_1_0.urdf of unitreerobotics/unitree_ros, commit d6f13aa
velocity_limit:
  "*_hip_*": 32
  "*_hip_roll_joint": 20
  "*_knee_joint": 20
  "*_ankle_*": 30
  "waist_yaw_*": 32
  "*_shoulder_*": 37
  "*_elbow_joint": 37
