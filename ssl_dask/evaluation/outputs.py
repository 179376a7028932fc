"""Output folders, in which nothing is replaced but what the same command wrote before."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .. import __version__
from ..cohort import write_table
from ..errors import InputError
from ..storage import files
from ..storage.files import Location

SIGNATURE = "ssl_dask_version"


@dataclass(frozen=True)
class OutputFolder:
    record: str
    """The JSON file, written first, that shows the folder to be ours."""
    names: tuple[str, ...]

    def check(self, location: Location) -> str:
        """Refuse a model, a store, or a path where someone else's file would be replaced."""
        folder = files.locate(location)
        present = files.contents(folder)
        files.check_folder_output(folder, ours=present)
        clashes = sorted(present & {self.record, *self.names, "zarr.json"})
        if clashes and not self.read_record(folder):
            raise InputError(
                f"{folder} already holds {', '.join(clashes)} from something else, and is left "
                "as it is. Choose another output path."
            )
        return folder

    def read_record(self, folder: str) -> dict[str, Any]:
        """What an earlier run recorded there, if there was one."""
        try:
            record = json.loads(files.read_bytes(f"{folder}/{self.record}"))
        except (OSError, ValueError):
            return {}
        return record if isinstance(record, dict) and SIGNATURE in record else {}

    def write(
        self,
        location: Location,
        record: dict[str, Any],
        contents: Mapping[str, pd.DataFrame | str | bytes],
    ) -> None:
        """No file takes its place until all are written."""
        folder = self.check(location)
        signed = json.dumps(record | {SIGNATURE: __version__}, indent=2, allow_nan=False)
        with ExitStack() as stack:
            for name, content in {**contents, self.record: signed + "\n"}.items():
                path = stack.enter_context(files.whole_file(f"{folder}/{name}"))
                if isinstance(content, pd.DataFrame):
                    write_table(content, path)
                else:
                    path.write_bytes(content.encode() if isinstance(content, str) else content)


EVALUATION = OutputFolder("metrics.json", ("predictions.csv", "subjects.csv", "report.html"))
