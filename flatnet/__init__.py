"""Read, run, convert and verify multilayer perceptrons that are held as one flat list of numbers."""

import lazy_loader
import numpy.typing  # noqa: F401 - Not lazily: two threads that import NumPy at once can leave it broken.

from flatnet.base import limits  # noqa: F401

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # The names are in __init__.pyi.
