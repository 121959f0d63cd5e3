format_version: 3
model: quadruped
# The Go2's: robots/go2_description/urdf/go2_description.urdf of unitreerobotics/unitree_ros, commit d6f13aa
velocity_limit: {"*": 30.1, "*_calf_joint": 15.7}
