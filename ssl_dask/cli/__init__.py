"""The `ssl-dask` command. Nothing heavy is imported until a command runs."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from cyclopts import App, CycloptsError, Parameter

from .. import __version__
from ..errors import InputError
from .commands import check, features, fit, predict, register
from .studies import demo, evaluate, reproduce

app = App(
    name="ssl-dask",
    help="Classify heart disease from cine MRI. Research software, not a medical device.",
    version=__version__,
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative=()),
)
COMMANDS: list[Callable[..., int]] = [
    demo,
    check,
    evaluate,
    fit,
    predict,
    register,
    features,
    reproduce,
]
for place, command in enumerate(COMMANDS):
    app.command(command, sort_key=place)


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
