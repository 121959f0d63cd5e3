"""From a file to a `Robot`, and the scene that simulates it.

Names load on first use, so that a config can embed `PhysicsConfig` without importing MuJoCo and torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
