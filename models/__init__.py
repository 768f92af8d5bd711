"""Pretrained networks in Flax NNX, and their activations."""

import lazy_loader

# Names come from __init__.pyi and load on first use, so that a command can answer before heavy libraries are imported.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
