"""Text and tables out."""

import sys
from collections.abc import Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING

from ..errors import InputError

if TYPE_CHECKING:
    import pandas as pd

ROWS_SHOWN = 20


def finish(message: str, failures: Mapping[str, str]) -> int:
    """Print the outcome, and give the exit status."""
    print(message, flush=True)
    if failures:
        lines = [f"  {subject}: {cause}" for subject, cause in failures.items()]
        print(f"Failed subjects ({len(failures):,}):", *lines, sep="\n", file=sys.stderr)
    return 1 if failures else 0


def check_table(out: str, starts: str) -> None:
    """Refuse to write over anything but an earlier table of the same kind, known by its header."""
    from ..storage import files

    if PurePath(out).suffix.lower() not in ("", ".csv"):
        raise InputError(f"{out} would be written as CSV. Give a name that ends in .csv.")
    target = files.check_file_output(out)
    if files.exists(target):
        header = files.filesystem(target).cat_file(target, 0, len(starts))
        if header not in (b"", starts.encode()):
            raise InputError(
                f"{target} already holds something else, and is left as it is. "
                "Choose another output path."
            )


def save_table(table: "pd.DataFrame", out: str) -> None:
    from ..cohort import write_table
    from ..storage import whole_file

    with whole_file(out) as path:
        write_table(table, path)


def describe_diagnoses(table: "pd.DataFrame") -> str:
    """A line for each subject, or for each class if there are many, and every warning."""
    if len(table) <= ROWS_SHOWN:
        lines = [
            f"{row['subject']}: {row['predicted']} ({row['p_' + str(row['predicted'])]:.2f})"
            for row in table.to_dict("records")
        ]
    else:
        lines = [f"{name}: {count:,}" for name, count in table["predicted"].value_counts().items()]
    lines += [f"Warning, {row.subject}: {row.warning}" for row in table.itertuples() if row.warning]
    return "".join(f"{line}\n" for line in lines)
