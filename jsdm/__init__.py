"""Spatial joint species distribution models, odds-ratio maps and null models."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so that `import jsdm` is immediate.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
