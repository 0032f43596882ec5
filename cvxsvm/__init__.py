"""Support vector machines with a proof of optimality for every answer."""

import lazy_loader

# The public names stand in __init__.pyi and load on first use, so that the command starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
