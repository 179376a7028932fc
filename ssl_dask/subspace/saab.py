"""The estimator: Saab layers and max-pooling, for each direction of a field on its own."""

from collections.abc import Sequence
from typing import Any, Self

import dask.array as da
import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..errors import InputError
from ..fields.schema import as_fields
from ..fields.store import subject_stamps
from ..grid import Triple
from ..storage import storable
from .cascade import fit_layer, kept_map, lazy_maps
from .labels import labelled
from .layers import Layer, plan_layers, pooled_map
from .pieces import as_dask
from .tally import fit_first_layer
from .volumes import NotFinite


@storable("directional-saab")
class DirectionalSaab(TransformerMixin, BaseEstimator):
    """Successive Saab transforms of (subject, direction, x, y, z, phase) fields. Unsupervised.

    Parameters
    ----------
    filters : the number of filters in each layer, DC included. At most a union's size is used.
    windows : each layer's (x, y, z) window, clipped to its input. Deeper layers repeat the last.
        The default is the paper's: 3×3×6, then 3×3×3.
    interlace : whether the phases alternate along z, or follow one another in blocks.
    pool : the size and stride of the max-pooling after each layer, which rounds up.
    warm_start : whether a refit on the same stored subjects, and more, reuses the first layer's
        moments. Deeper layers' depend on its anchors, so new subjects leave none of them valid.

    Attributes
    ----------
    anchors_ : for each layer, an array (direction, filter, union). Filter 0 is DC.
    energies_ : for each layer, (direction, filter): the filter's share of the unions' variance.
    field_shape_ : one subject's (direction, x, y, z, phase).
    """

    def __init__(
        self,
        filters: Sequence[int] = (5, 5, 15, 20, 25),
        windows: Sequence[Triple] | Triple | None = None,
        interlace: bool = True,
        pool: Triple = (2, 2, 2),
        warm_start: bool = False,
    ) -> None:
        self.filters = filters
        self.windows = windows
        self.interlace = interlace
        self.pool = pool
        self.warm_start = warm_start

    def fit(self, X: Any, y: Any = None, stamps: list[str] | None = None) -> Self:
        """`stamps` name each subject's values, for `warm_start`. Stored fields have their own."""
        self._fit(as_fields(X), stamps, keep_maps=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> list[xr.DataArray]:
        """Like `fit(X).transform(X)`, but gives the maps that fitting has already made."""
        fields = as_fields(X)
        return self._label(self._fit(fields, None, keep_maps=True), fields)

    def transform(self, X: Any) -> list[xr.DataArray]:
        """A lazy pooled map for each layer, as (subject, direction, x, y, z, channel)."""
        fields = as_fields(X)
        layers = self._layers_for(fields.shape[1:])
        maps = lazy_maps(as_dask(fields), fields["subject"].values, layers, self.anchors_)
        return self._label(maps, fields)

    def transform_array(self, field: np.ndarray) -> list[np.ndarray]:
        """The pooled maps of one subject's (direction, x, y, z, phase) array, now, with no dask."""
        layers = self._layers_for(np.shape(field))
        batch = np.asarray(field, np.float32)[None]
        maps = []
        for layer, anchors in zip(layers, self.anchors_, strict=True):
            try:
                batch = pooled_map(batch, layer, anchors)
            except NotFinite:
                raise InputError("The field holds a NaN or an infinity.") from None
            maps.append(batch[0])
        return maps

    @property
    def layers_(self) -> list[Layer]:
        """Each layer's shapes, with its window and filters as they were clipped to fit."""
        return self._plan(self.field_shape_)

    def _fit(
        self, fields: xr.DataArray, stamps: list[str] | None, keep_maps: bool
    ) -> list[da.Array]:
        array, subjects = as_dask(fields), fields["subject"].values
        layers = self._plan(fields.shape[1:])
        anchors: list[np.ndarray] = []
        energies, maps, first = [], [], 0  # `array` is the input of layers[first].
        for number, layer in enumerate(layers, 1):
            title = f"Saab layer {number} of {len(layers)}"
            if number == 1 and self.warm_start:
                stamps, earlier = stamps or subject_stamps(fields), getattr(self, "tally_", None)
                found, shares, self.tally_ = fit_first_layer(fields, stamps, layer, title, earlier)
            else:
                stack = layers[first:number]
                found, shares, _ = fit_layer(array, subjects, stack, anchors[first:], title)
            anchors.append(found)
            energies.append(shares)
            # A map that only the last layer's moments need is made on the way to them.
            if keep_maps or number < len(layers) - 1:
                array, first = kept_map(array, subjects, layer, found, title), number
            if keep_maps:
                maps.append(array)
        self.anchors_, self.energies_ = anchors, energies
        self.field_shape_ = tuple(fields.shape[1:])
        return maps

    def _plan(self, shape: Sequence[int]) -> list[Layer]:
        return plan_layers(shape, self.filters, self.windows, self.pool, bool(self.interlace))

    def _layers_for(self, shape: Sequence[int]) -> list[Layer]:
        check_is_fitted(self)
        if tuple(shape) != tuple(self.field_shape_):
            raise InputError(
                f"These fields are {tuple(shape)} in (direction, x, y, z, phase), but the Saab "
                f"layers were fitted on {tuple(self.field_shape_)}. Compute them on the same grid."
            )
        layers = self._plan(shape)
        # The kernels check no bounds.
        if [(shape[0], n.filters, n.union_size) for n in layers] != [
            a.shape for a in self.anchors_
        ]:
            raise InputError("The Saab anchors do not match their settings. Fit the layers again.")
        return layers

    def _label(self, maps: list[da.Array], fields: xr.DataArray) -> list[xr.DataArray]:
        layers = self.layers_
        return [
            labelled(values, fields, layers[:number], "channel").rename(f"layer{number}")
            for number, values in enumerate(maps, 1)
        ]
