"""Two volumes in, one diffeomorphism out.

Displacements are (3, x, y, z) float32 millimetres along the grid's axes: the fixed grid's point p
matches the moving point p + u(p).
"""

from .displacement import compose, invert, resample_field, warp
from .groupwise import groupwise
from .images import register
from .jacobian import jacobian_determinant, unfold
from .pairwise import GUIDED, Settings, register_volumes

__all__ = [
    "GUIDED",
    "Settings",
    "compose",
    "groupwise",
    "invert",
    "jacobian_determinant",
    "register",
    "register_volumes",
    "resample_field",
    "unfold",
    "warp",
]
