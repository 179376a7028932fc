"""What is matched, and the step that matches it better."""

import numpy as np

from ..grid import Grid
from ..jit import kernel
from .filters import get_filter


def standardise_locally(
    image: np.ndarray, grid: Grid, coarse: Grid, window: float, noise: float
) -> np.ndarray:
    """Give a (1, x, y, z) image zero mean and unit variance in a Gaussian window at each voxel.

    The squared difference of two such images is 2 − 2 × their local cross-correlation. `noise`
    is added to the variance, so that the noise in flat regions stays small.
    """
    down, up = get_filter(grid, coarse, window), get_filter(coarse, grid)
    centred = image - up(down(image))
    return centred * up((down(centred * centred) + np.float32(noise)) ** -0.5)


@kernel
def forces(
    fixed: np.ndarray, warped: np.ndarray, spacing: np.ndarray, reach: float, damping: float
) -> np.ndarray:
    """Each voxel's Gauss-Newton step in mm, over all channels, and at most `reach` long."""
    channels, nx, ny, nz = fixed.shape
    plane = ny * nz
    f, w = fixed.reshape(channels, nx, plane), warped.reshape(channels, nx, plane)
    out = np.zeros((3, nx, plane), np.float32)
    inner = plane - 2 * nz
    # Slopes are those of the mean of both volumes, which converges faster than either's.
    sx, sy = np.float32(0.25) / spacing[0], np.float32(0.25) / spacing[1]
    below, above = np.empty(plane, np.float32), np.empty(plane, np.float32)
    for j in range(plane):
        below[j] = (j % nz > 0) * 0.25 / spacing[2]
        above[j] = (j % nz < nz - 1) * 0.25 / spacing[2]
    curvature, both = np.empty(plane, np.float32), np.empty(plane, np.float32)
    limit = np.float32(0.25 / reach**2)
    for x in range(1, nx - 1):
        gx, gy, gz = out[0, x, nz:], out[1, x, nz:], out[2, x, nz:]
        for j in range(inner):
            curvature[j] = damping
        for c in range(channels):
            for j in range(plane):
                both[j] = f[c, x, j] + w[c, x, j]
            f0, f1, f2 = f[c, x - 1, nz:], f[c, x, nz:], f[c, x + 1, nz:]
            w0, w1, w2 = w[c, x - 1, nz:], w[c, x, nz:], w[c, x + 1, nz:]
            y2, z0, z1, z2 = both[2 * nz :], both[nz - 1 :], both[nz:], both[nz + 1 :]
            for j in range(inner):
                error = f1[j] - w1[j]
                dx = (f2[j] + w2[j] - f0[j] - w0[j]) * sx
                dy = (y2[j] - both[j]) * sy
                dz = (z2[j] - z1[j]) * above[j] + (z1[j] - z0[j]) * below[j]
                gx[j] += error * dx
                gy[j] += error * dy
                gz[j] += error * dz
                curvature[j] += dx * dx + dy * dy + dz * dz + limit * error * error
        for j in range(inner):
            scale = np.float32(1) / curvature[j]
            gx[j] *= scale
            gy[j] *= scale
            gz[j] *= scale
    return out.reshape(3, nx, ny, nz)
