"""Heart disease from cine MRI, by successive subspace learning on deformation fields.

Research software, not a medical device.
"""

import lazy_loader

__version__ = "0.2.0"

# The public names are listed in __init__.pyi, and load on first use so that importing is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
