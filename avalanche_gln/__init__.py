"""Gated Linear Networks and ISYANA for continual learning with Avalanche and Lightning."""

import lazy_loader

__version__ = "0.2.0"

# Importing Avalanche takes seconds, so it waits until a strategy is asked for.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
