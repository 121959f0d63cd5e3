from .config import GetupConfig as GetupConfig
from .task import Getup as Getup
