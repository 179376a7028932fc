"""The table of diagnoses, and the measurements beside them."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..anatomy.indices import INDICES
from ..errors import SubjectError, causes

LEADING = (
    "ed_frame",
    "es_frame",
    "lv_edv_ml",
    "lv_ef",
    "rv_edv_ml",
    "rv_ef",
    "mask_used",
    "warning",
)
MEASURED = (*dict.fromkeys((*LEADING, *INDICES)), "similarity", "scan")


def measurements(fields: xr.DataArray) -> pd.DataFrame:
    """What registration measured, a row a subject. NaN where the fields do not say."""
    known = {name: fields[name].values for name in MEASURED if name in fields.coords}
    index = pd.Index(fields["subject"].values, name="subject")
    return pd.DataFrame(known, index).reindex(columns=list(MEASURED))


def reference_ranges(controls: pd.DataFrame) -> pd.DataFrame:
    """For each index: the controls' 5th percentile (`low`), `median`, and 95th (`high`)."""
    ranges = controls[list(INDICES)].astype(float).quantile([0.05, 0.5, 0.95]).T
    return ranges.set_axis(["low", "median", "high"], axis="columns").dropna()


def diagnosis_table(
    classifier: Any, fields: xr.DataArray, failures: list[SubjectError]
) -> pd.DataFrame:
    """A row for each subject of the fields, and then one for each failure."""
    classes, table = classifier.classes_, measurements(fields)
    parts = classifier.predict_parts(fields) if len(table) else {"all": np.empty((0, len(classes)))}
    predicted = {
        part: pd.Series(classes[probabilities.argmax(axis=1)], table.index, object)
        for part, probabilities in parts.items()
    }
    probabilities = pd.DataFrame(parts["all"], table.index, [f"p_{label}" for label in classes])
    table = pd.concat([predicted["all"].rename("predicted"), probabilities, table], axis="columns")
    table = table.assign(
        predicted_ssl=predicted.get("ssl"), predicted_indices=predicted.get("indices")
    )
    if failures:
        refused = pd.DataFrame({"warning": causes(failures)})
        table = pd.concat([table, refused]).rename_axis("subject")
    return table.assign(
        warning=table["warning"].astype(object).fillna(""),
        mask_used=table["mask_used"].eq(True),
        ed_frame=table["ed_frame"].astype("Int64"),
        es_frame=table["es_frame"].astype("Int64"),
    )
