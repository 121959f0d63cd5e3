from .config import TaskConfig as TaskConfig
from .task import Velocity as Velocity
