"""Readers of images, brain data and tables, and the HDF5 stores that ventrax writes."""

import lazy_loader

# Names come from __init__.pyi and load on first use, so that a command can answer before heavy libraries are imported.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
