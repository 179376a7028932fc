import itertools
from collections import defaultdict

import nibabel
import numpy as np
import pytest

from ssl_dask.cohort import read_cohort, scan_fingerprint
from ssl_dask.cohort.geometry import Stack
from ssl_dask.cohort.masks import settle_labels
from ssl_dask.errors import InputError
from tests.cohort.phantoms import PAIR_MASKS

NUMBERINGS = [*itertools.permutations((1, 2, 3)), (255, 85, 170), (600.0, -1.0, 205.0)]


def settled(ed, es):
    return settle_labels(*(Stack(mask[None], np.eye(4), "gt.nii") for mask in (ed, es)))


def renumbered(mask, numbering):
    return np.array([0, *numbering])[mask]


def test_each_phase_may_have_any_numbering():
    for numberings in itertools.product(NUMBERINGS, repeat=2):
        np.testing.assert_array_equal(settled(*map(renumbered, PAIR_MASKS, numberings)), PAIR_MASKS)


def test_an_emptied_cavity_keeps_the_numbering_of_ed():
    masks = PAIR_MASKS.copy()
    masks[1][masks[1] == 3] = 2
    np.testing.assert_array_equal(settled(*renumbered(masks, (3, 2, 1))), masks)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (PAIR_MASKS[0] * 0, "is empty"),
        (PAIR_MASKS[0] * 0.5, "holds fractions"),
        (PAIR_MASKS[0] // 2, "has the labels 1, but needs three"),
        (PAIR_MASKS[0] + 1, "has the labels 1, 2, 3, 4, but"),
        (np.indices((40, 36, 6))[0] // 10, "cannot be told apart"),
        (np.where(PAIR_MASKS[0] == 0, 2, PAIR_MASKS[0]), "cannot be told apart"),
    ],
)
def test_other_anatomy_is_refused(mask, cause):
    with pytest.raises(InputError, match=cause):
        settled(mask, mask)


def test_every_acdc_subject(acdc):
    copies = defaultdict(list)
    for number, subject in enumerate(read_cohort(acdc)):
        scan = subject.load()
        drawn = [nibabel.load(path) for path in (subject.source.ed_mask, subject.source.es_mask)]
        np.testing.assert_allclose(scan.spacing, drawn[0].header.get_zooms(), rtol=1e-6)
        assert np.array_equal(scan.masks, [np.asarray(each.dataobj) for each in drawn])
        numbering = NUMBERINGS[1 + number % 7]
        assert np.array_equal(settled(*renumbered(scan.masks, numbering)), scan.masks)
        copies[scan_fingerprint(scan)].append(subject.id)
    assert [ids for ids in copies.values() if ids[1:]] == [["patient074", "patient076"]]
