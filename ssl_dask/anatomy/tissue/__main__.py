"""Trains the generic tissue model, and writes it into the package."""

from ...cohort.scan import RV
from .cascade import fit_tissue_model
from .generic import save_generic
from .practice import practice_scan

HEARTS, VOXELS_A_HEART = 300, 3000
LEVELS = (2, 2, 1, 1, 1, 0, 0)
# A real RV is harder to tell from the fat beside it than a generated one, and would be missed.
RV_LOG_ODDS = 0.5

if __name__ == "__main__":
    model = fit_tissue_model(range(HEARTS), practice_scan, LEVELS, VOXELS_A_HEART)
    assert model is not None
    for stage, level in zip(model.stages, LEVELS, strict=True):
        stage.biases[-1][RV] += RV_LOG_ODDS * (level == 1)
    save_generic(model)
