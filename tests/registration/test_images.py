import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import ssl_dask as sd
from tests.registration.shapes import GRID, texture

SHIFT = np.array([2.0, -1.5, 1.0])


def image_of(voxels, direction=None):
    image = sitk.GetImageFromArray(voxels.T)
    image.SetSpacing(GRID.spacing)
    image.SetOrigin((10, -200, 33))
    image.SetDirection((np.eye(3) if direction is None else direction).ravel().tolist())
    return image


@pytest.mark.parametrize(
    ("seed", "dtype", "axes"),
    [(0, np.uint8, "LPS"), (1, np.int16, "SAR"), (2, np.float64, "PIL"), (3, np.uint16, "RAS")],
)
def test_any_direction_grid_and_pixel_type_gives_the_physical_shift(seed, dtype, axes):
    direction = Rotation.random(random_state=seed).as_matrix() * [1, (-1) ** seed, 1]
    voxels = (120 + 25 * texture(seed)).astype(dtype)
    fixed, moving = image_of(voxels, direction), image_of(voxels, direction)
    moving.SetOrigin(np.add(fixed.GetOrigin(), SHIFT).tolist())
    field = sd.register(fixed, sitk.DICOMOrient(moving, axes))
    assert field.IsSameImageGeometryAs(fixed)
    vectors = sitk.GetArrayFromImage(field)[3:-3, 10:-10, 10:-10].reshape(-1, 3)
    assert np.median(vectors, axis=0) == pytest.approx(SHIFT, abs=0.3)
    moved = sitk.Resample(moving, fixed, sitk.DisplacementFieldTransform(field))
    inside = np.s_[10:-10, 10:-10, 3:-3]
    assert (
        np.corrcoef(sitk.GetArrayFromImage(moved).T[inside].flat, voxels[inside].flat)[0, 1] > 0.98
    )


def far_away():
    image = image_of(texture(0))
    image.SetOrigin((500, 0, 0))
    return image


@pytest.mark.parametrize(
    ("moving", "cause"),
    [
        (texture(0), "SimpleITK image"),
        (sitk.Image((8, 8), sitk.sitkFloat32), "3-D"),
        (sitk.Image((8, 8, 8), sitk.sitkVectorFloat32), "one real value"),
        (sitk.Image((8, 8, 1), sitk.sitkFloat32), "each axis"),
        (image_of(texture(0) * np.nan), "NaN"),
        (far_away(), "overlap"),
    ],
)
def test_bad_images_are_refused_with_the_cause(moving, cause):
    with pytest.raises(sd.InputError, match=cause):
        sd.register(image_of(texture(0)), moving)
