import numpy as np
import pytest
from scipy import ndimage

from ssl_dask.anatomy.generated import LABELS, generate_heart, write_generated_cohort
from ssl_dask.cohort import read_cohort
from ssl_dask.cohort.scan import LV, MYOCARDIUM, RV
from ssl_dask.errors import InputError


@pytest.fixture(scope="module")
def hearts():
    return {label: [generate_heart(label, seed) for seed in range(5)] for label in LABELS}


def measure(heart):
    per_voxel = np.prod(heart.scan.spacing) / 1000 / (heart.height * heart.weight / 3600) ** 0.5
    rv, wall, lv = (
        (heart.scan.masks == t).sum((1, 2, 3)) * per_voxel for t in (RV, MYOCARDIUM, LV)
    )
    return {
        "lv_edv": lv[0],
        "lv_ef": 1 - lv[1] / lv[0],
        "rv_edv": rv[0],
        "rv_ef": 1 - rv[1] / rv[0],
        "wall_to_cavity": wall[0] / lv[0],
        "wall_change": wall[1] / wall[0],
    }


@pytest.mark.parametrize(
    ("label", "name", "low", "high"),
    [
        ("NOR", "lv_ef", 0.5, 0.75),
        ("NOR", "lv_edv", 55, 100),
        ("NOR", "rv_ef", 0.45, 0.7),
        ("NOR", "wall_change", 0.85, 1.15),
        ("DCM", "lv_edv", 100, 200),
        ("DCM", "lv_ef", 0.05, 0.4),
        ("MINF", "lv_ef", 0.2, 0.45),
        ("HCM", "wall_to_cavity", 1.0, 2.5),
        ("RV", "rv_edv", 110, 170),
    ],
)
def test_each_class_meets_its_clinical_definition(hearts, label, name, low, high):
    assert low < np.median([measure(heart)[name] for heart in hearts[label]]) < high


def test_every_heart_is_a_whole_bright_blood_stack(hearts):
    for heart in (heart for kind in hearts.values() for heart in kind):
        images, masks = heart.scan.images, heart.scan.masks
        assert images.dtype == np.float32
        assert np.isfinite(images).all()
        assert (images.shape[1:3] * heart.scan.spacing[:2]).min() > 225
        assert not masks[:, [0, -1]].any()
        assert not masks[:, :, [0, -1]].any()
        for image, mask in zip(images, masks, strict=True):
            assert image[mask == LV].mean() > 1.3 * image[mask == MYOCARDIUM].mean()
            assert (mask == RV).any()
        assert (heart.lesion is not None) == (heart.label == "MINF")


def test_a_seed_gives_one_heart(hearts):
    first, second = hearts["HCM"][:2]
    np.testing.assert_array_equal(generate_heart("HCM", 0).scan.images, first.scan.images)
    assert not np.array_equal(first.scan.images, second.scan.images)


@pytest.mark.parametrize("angle", [0, 90, 200])
def test_the_lesion_lies_where_it_is_asked_and_does_not_thicken(angle):
    heart = generate_heart("MINF", 1, lesion_angle=angle, rotation=0)
    masks = heart.scan.masks
    x, y, _ = np.subtract(*map(ndimage.center_of_mass, (heart.lesion[0], masks[0] == LV)))
    assert np.cos(np.arctan2(y, x) - np.radians(angle)) > 0.9
    middle = masks.shape[3] // 2
    ed, es = heart.lesion[..., middle].sum((1, 2))
    healthy_ed, healthy_es = ((masks == MYOCARDIUM) & ~heart.lesion)[..., middle].sum((1, 2))
    assert es / ed < healthy_es / healthy_ed


def test_bad_requests_name_the_remedy():
    with pytest.raises(InputError, match="Choose from NOR"):
        generate_heart("ARV", 0)
    with pytest.raises(InputError, match="Only MINF"):
        generate_heart("NOR", 0, lesion_angle=10)


def test_a_generated_cohort_reads_as_an_ordinary_one(tmp_path):
    cohort = read_cohort(write_generated_cohort(tmp_path / "cohort", per_class=1))
    assert list(cohort.labels) == list(LABELS)
    scan = cohort[0].load()
    assert scan.frames == (1, 12)
    assert 60 < (scan.masks[0] == LV).sum() * np.prod(scan.spacing) / 1000 < 250


def test_writing_again_replaces_generated_subjects_and_never_real_ones(tmp_path):
    write_generated_cohort(tmp_path / "generated", per_class=2)
    assert len(read_cohort(write_generated_cohort(tmp_path / "generated", per_class=1))) == 5
    real = tmp_path / "real" / "patient001" / "Info.cfg"
    real.parent.mkdir(parents=True)
    real.write_text("Group: DCM")
    with pytest.raises(InputError, match="already holds"):
        write_generated_cohort(tmp_path / "real", per_class=1)
    assert real.read_text() == "Group: DCM"
