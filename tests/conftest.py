import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("SSL_DASK_DATA", Path(__file__).parents[2] / "shared" / "data"))


def real_data(name):
    if not (DATA / name).is_dir():
        pytest.skip(f"needs real scans in {DATA / name}; set SSL_DASK_DATA to their parent folder")
    return DATA / name


@pytest.fixture(scope="session")
def acdc():
    return real_data("acdc/training")


@pytest.fixture(scope="session")
def sunnybrook():
    return real_data("sunnybrook")
