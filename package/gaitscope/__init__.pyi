from .core.errors import InputError as InputError
from .policies import network as network
from .robots import load_robot as load_robot
from .tasks.terms.observations import observation as observation
from .tasks.terms.rewards import reward as reward
