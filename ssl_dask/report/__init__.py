"""Self-contained HTML reports, and each of their figures as a function."""

import lazy_loader

# The names are listed in __init__.pyi, so that only drawing imports matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
