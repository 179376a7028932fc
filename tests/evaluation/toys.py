import numpy as np
import xarray as xr

from ssl_dask.fields.schema import DIMS


def toy_fields(sizes=(10, 10, 10), signal=1.0, seed=0, **columns):
    """Noise, plus a stretch along x that grows with the class: A, B, C and so on."""
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(len(sizes)), sizes)
    values = 0.1 * rng.standard_normal((len(codes), 3, 12, 12, 6, 2))
    values[:, 0] += (
        signal * 0.1 * np.multiply.outer(codes, np.arange(12) - 5.5)[..., None, None, None]
    )
    columns = {"label": [chr(ord("A") + code) for code in codes]} | columns
    coordinates = {name: ("subject", list(column)) for name, column in columns.items()}
    subjects = [f"s{seed}-{number:02d}" for number in range(len(codes))]
    return xr.DataArray(values.astype(np.float32), {"subject": subjects} | coordinates, DIMS)
