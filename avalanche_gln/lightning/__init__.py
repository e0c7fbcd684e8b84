"""Gated networks, ISYANA and Avalanche benchmarks under Lightning."""

import lazy_loader

# On first use, because only the streams need Avalanche.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
