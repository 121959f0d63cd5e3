from .config import PaperConfig as PaperConfig
from .task import Paper as Paper
