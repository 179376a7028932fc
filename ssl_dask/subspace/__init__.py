"""Successive subspace learning on fields. Nothing here knows of hearts or labels."""

from ssl_dask.subspace.saab import DirectionalSaab
from ssl_dask.subspace.unions import neighborhood_unions

__all__ = ["DirectionalSaab", "neighborhood_unions"]
