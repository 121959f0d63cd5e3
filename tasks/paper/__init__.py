"""The task of *Mind the Phase*: Isaac Lab's flat Spot task, rebuilt from its definitions."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
