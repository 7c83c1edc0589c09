"""Inference-first regression with R's formulas and R's numbers."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so a script pays only for what it calls.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.1.0"
