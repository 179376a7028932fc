"""The first layer's moments, kept with what they count, so that a refit adds only new subjects."""

import logging
from dataclasses import dataclass

import numpy as np
import xarray as xr

from ..storage import fingerprint, storable
from .cascade import fit_layer
from .layers import Layer
from .moments import Moments
from .pieces import as_dask

logger = logging.getLogger(__name__)


@storable("moment-tally")
@dataclass(frozen=True, eq=False)
class Tally:
    layer: str
    stamps: tuple[str, ...]
    moments: tuple


def fit_first_layer(
    fields: xr.DataArray, stamps: list[str] | None, layer: Layer, title: str, earlier: Tally | None
) -> tuple[np.ndarray, np.ndarray, Tally | None]:
    """The anchors, the energies and the new tally, which is None if the subjects have no stamps."""
    plan, known = fingerprint(layer), None
    if stamps is not None and len(set(stamps)) < len(stamps):
        stamps = None  # A subject that is drawn twice counts twice, which a set cannot say.
    new = np.arange(len(fields))
    if stamps and earlier and earlier.layer == plan and set(earlier.stamps) <= set(stamps):
        new, known = np.flatnonzero(~np.isin(stamps, earlier.stamps)), Moments(*earlier.moments)
        logger.info("Reusing the first layer's moments of %d subjects", len(earlier.stamps))
    array = as_dask(fields)[new] if known and len(new) else as_dask(fields)
    anchors, energies, moments = fit_layer(
        array, fields["subject"].values[new], [layer], [], title, known
    )
    return anchors, energies, Tally(plan, tuple(stamps), tuple(moments)) if stamps else None
