"""The one place that sets numba's options."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

from . import __version__

logger = logging.getLogger(__name__)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial kernel that releases the GIL, so that dask's threads run side by side."""
    compiled: Any = numba.njit(
        function, nogil=True, fastmath=True, boundscheck=False, error_model="numpy"
    )
    try:
        compiled._cache = _SharedCache(function)
    except RuntimeError:
        logger.debug("No folder can hold compiled code; set NUMBA_CACHE_DIR to keep it")
    return compiled


class _SharedCache(FunctionCache):
    """numba's cache (beside the source, or else in the user's cache folder), safe to share."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # A kernel holds the code of those it calls, from files that numba does not watch.
        stamp = (self._impl.locator.get_source_stamp(), numba.__version__, __version__)
        self._cache_file = _FilePerSignature(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs only the next run's compilation.
            super().save_overload(sig, data)


class _FilePerSignature(IndexDataCacheFile):
    """numba numbers its files through an index, so that two workers that compile at once can take
    the same number, and later load each other's code. These files need no index.
    """

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._file_name(key), (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        try:
            stamp, saved_key, data = self._load_data(self._file_name(key))
        except Exception:  # Absent, cut short, or from another numba: compile again.
            return None
        return data if (stamp, saved_key) == (self._source_stamp, key) else None

    def _file_name(self, key: Any) -> str:
        signature, processor, *_ = key
        digest = hashlib.sha256(str((signature, processor)).encode()).hexdigest()
        return self._data_name(int(digest[:12], 16))
