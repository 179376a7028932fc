"""Successive subspace learning on fields. Nothing here knows of hearts or labels."""

from .saab import DirectionalSaab
from .unions import neighborhood_unions

__all__ = ["DirectionalSaab", "neighborhood_unions"]
