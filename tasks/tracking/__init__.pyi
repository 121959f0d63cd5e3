from .config import TrackingConfig as TrackingConfig
from .task import Tracking as Tracking
