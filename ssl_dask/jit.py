"""The one place that sets numba's options."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial kernel that releases the GIL, so that dask's threads run side by side."""
    return numba.njit(
        function, nogil=True, cache=True, fastmath=True, boundscheck=False, error_model="numpy"
    )
