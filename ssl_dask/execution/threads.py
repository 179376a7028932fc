"""Keep BLAS, OpenMP and ITK from starting a thread a core inside each of dask's threads."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@contextmanager
def single_threaded() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(_libraries(len(sys.modules)).limit(limits=1))
        if "SimpleITK" in sys.modules:
            itk = sys.modules["SimpleITK"].ProcessObject
            stack.callback(
                itk.SetGlobalDefaultNumberOfThreads, itk.GetGlobalDefaultNumberOfThreads()
            )
            itk.SetGlobalDefaultNumberOfThreads(1)
        yield


def pin_this_thread() -> None:
    """OpenMP's limit holds only for the thread that sets it."""
    _libraries(len(sys.modules)).limit(limits=1, user_api="openmp")


@lru_cache(maxsize=1)
def _libraries(module_count: int) -> ThreadpoolController:
    """Finding the libraries is slow, so it is done again only after an import."""
    import scipy.linalg  # noqa: F401  (numba loads this BLAS late, from inside a task)

    return ThreadpoolController()
