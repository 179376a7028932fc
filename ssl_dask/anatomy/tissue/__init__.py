"""Outlining a heart from its images, with a cascade of small per-voxel classifiers."""

from .cascade import TissueModel, fit_tissue_model
from .generic import generic_tissue_model

__all__ = ["TissueModel", "fit_tissue_model", "generic_tissue_model"]
