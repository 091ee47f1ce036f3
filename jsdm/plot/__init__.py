"""Pictures of results. Each returns Matplotlib axes, and can draw on axes of your own."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
