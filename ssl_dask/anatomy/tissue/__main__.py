"""Trains the generic tissue model, and writes it into the package."""

from ssl_dask.anatomy.tissue.cascade import fit_tissue_model
from ssl_dask.anatomy.tissue.generic import save_generic
from ssl_dask.anatomy.tissue.practice import practice_scan
from ssl_dask.cohort.scan import RV

HEARTS = 300
LEVELS = (2, 2, 1, 1, 1, 0, 0)
# A real RV is harder to tell from the fat beside it than a generated one, and would be missed.
RV_LOG_ODDS = 0.5

if __name__ == "__main__":
    model = fit_tissue_model(range(HEARTS), practice_scan, LEVELS)
    assert model is not None
    for stage, level in zip(model.stages, LEVELS, strict=True):
        stage.biases[-1][RV] += RV_LOG_ODDS * (level == 1)
    save_generic(model)
