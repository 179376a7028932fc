"""The `ssl-dask` command. Nothing heavy is imported until a command runs."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cyclopts import CycloptsError

from ..errors import InputError
from .commands import app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The exit status is 0 if done, 2 for bad usage or input, and else 1."""
    try:
        with _log_to_stderr():
            return app(arguments, exit_on_error=False, result_action="return_value") or 0
    except CycloptsError:
        return 2
    except InputError as error:
        print(f"ssl-dask: {error}", file=sys.stderr)
        return 2
    except (OSError, MemoryError) as error:
        print(f"ssl-dask: {error or 'out of memory'}", file=sys.stderr)
    except KeyboardInterrupt:
        print("ssl-dask: interrupted", file=sys.stderr)
    return 1


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("ssl_dask"), logging.StreamHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
