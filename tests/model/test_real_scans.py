import numpy as np
import pytest

import ssl_dask as sd
from tests.anatomy.scans import dice


def contoured(folder):
    """The frames, counted from 1, and the ejection fraction that the experts' contours give."""
    areas = {}
    for path in folder.glob("*-icontour-manual.txt"):
        x, y = np.loadtxt(path).T
        frame = (int(path.name.split("-")[2]) - 1) % 20 + 1
        areas[frame] = areas.get(frame, 0) + abs(x @ np.roll(y, 1) - y @ np.roll(x, 1))
    es, ed = sorted(areas, key=areas.get)
    return ed, es, 1 - areas[es] / areas[ed]


def test_a_model_reads_held_out_scans_and_another_hospitals_dicom(acdc, sunnybrook):
    """One test, since a fixture's model would be fitted again by each process."""
    cohort = sd.read_cohort(acdc)
    model = sd.CardiacClassifier(masks="train").fit(cohort[np.arange(len(cohort)) % 4 > 0])
    unseen = cohort[::4]
    table = model.diagnose(unseen)
    assert not table["mask_used"].any()
    assert np.mean(table["predicted"] == unseen.labels) >= 0.8
    scans = [subject.load() for subject in unseen]
    overlaps = [dice(model.atlas_.tissue_model.outline(s)[0][0], s.masks[0]) for s in scans]
    assert (np.mean(overlaps, axis=0) > [0.88, 0.83, 0.93]).all()

    # In the second series the LV hardly moves, and the RV does.
    for row in model.diagnose(sunnybrook).itertuples():
        ed, es, ejection = contoured(sunnybrook.with_name("sunnybrook-contours") / row.subject)
        assert (row.ed_frame - ed + 1) % 20 <= 2
        assert abs(row.es_frame - es) <= 1
        assert row.lv_ef == pytest.approx(ejection, abs=0.08)
