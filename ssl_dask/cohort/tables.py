"""Tables as people save them, and tables that are safe to open in a spreadsheet."""

import os
import re

import pandas as pd

# Text that a spreadsheet would run. A signed number is harmless. Earlier apostrophes are skipped
# so that taking one off always undoes putting one on.
_FORMULA = re.compile(r"'*(?![+-]?\d+(\.\d+)?\Z)\s*[=+\-@]")


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV with no index. Text that would run as a formula gets a leading apostrophe."""
    safe = frame.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_as_text)
    safe.to_csv(path, index=False)


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
