from .robot import Robot as Robot
from .robot import load_robot as load_robot
from .robot import save_robot as save_robot
from .robot import write_robot_yaml as write_robot_yaml
