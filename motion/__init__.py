"""Reference motions: clips and their files, the gait generator, and the library that training draws from.

Names load on first use, so that a config can embed `ReadOptions` without importing MuJoCo and torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
