from .loading import load_robot as load_robot
from .motors import Motors as Motors
from .motors import Sensors as Sensors
from .robot import Robot as Robot
from .saving import save_robot as save_robot
from .saving import write_robot_yaml as write_robot_yaml
