"""One workflow for each command: a frozen config in, a stored result out."""

import lazy_loader

# Names come from __init__.pyi and load on first use, so that a command can answer before heavy libraries are imported.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
