import gzip
import itertools
import tracemalloc
from functools import partial

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from ssl_dask.cohort import scan_fingerprint
from ssl_dask.errors import SubjectError
from tests.cohort.phantoms import (
    ED,
    ES,
    IMAGES,
    MASKS,
    OBLIQUE,
    PAIR,
    PAIR_MASKS,
    RAS,
    SPACING,
    STRAIGHT,
    beating_heart,
    save_nifti,
    save_pair,
    subject_of,
)

SHEARED = OBLIQUE @ [[1, 0.002, 0.1, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
ORDERS = list(itertools.product(itertools.permutations(range(3)), np.ndindex(2, 2, 2)))


def load(folder, **options):
    return subject_of(**save_pair(folder, **options)).load()


def assert_phantom(scan, affine=OBLIQUE):
    np.testing.assert_allclose(scan.images, PAIR, atol=0.02)
    np.testing.assert_array_equal(scan.masks, PAIR_MASKS)
    np.testing.assert_allclose(scan.affine, affine, atol=1e-3)


def save_itk(path, voxels, scale=1, compress=False):
    if voxels.ndim == 4:
        image = sitk.JoinSeries([as_itk(frame, scale) for frame in voxels])
    else:
        image = as_itk(voxels, scale)
    sitk.WriteImage(image, path, compress)
    return path


def as_itk(voxels, scale=1):
    image = sitk.GetImageFromArray(voxels.T)
    image.SetSpacing(SPACING * scale)
    image.SetOrigin(OBLIQUE[:3, 3] * scale)
    image.SetDirection((OBLIQUE[:3, :3] / SPACING).ravel())
    return image


@pytest.mark.parametrize("affine", [STRAIGHT, OBLIQUE, SHEARED])
def test_all_48_axis_orders_give_one_scan(tmp_path, affine):
    def save(path, voxels, order, flips):
        image = nibabel.Nifti1Image(voxels, RAS @ affine)
        image.as_reoriented(np.c_[order, 1 - 2 * np.array(flips)]).to_filename(path)
        return path

    for order, flips in ORDERS:
        scan = load(tmp_path, save=partial(save, order=order, flips=flips), suffix=".nii")
        assert_phantom(scan, affine)
    assert scan.images.dtype == np.float32 and scan.masks.dtype == np.uint8


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd", ".nii"])
def test_formats_written_by_itk(tmp_path, suffix):
    assert_phantom(load(tmp_path, save=save_itk, suffix=suffix))
    cine = save_itk(tmp_path / f"cine{suffix}", IMAGES)
    mask = save_itk(tmp_path / f"mask{suffix}", MASKS)
    columns = {"cine": cine, "ed_mask": mask, "es_mask": mask, "ed_frame": ED, "es_frame": ES}
    assert_phantom(subject_of(**columns).load())


def test_a_cine_saved_as_components(tmp_path):
    sitk.WriteImage(sitk.Compose([as_itk(frame) for frame in IMAGES]), tmp_path / "a.seq.nrrd")
    np.testing.assert_array_equal(subject_of(cine=tmp_path / "a.seq.nrrd").load().cine, IMAGES)


@pytest.mark.parametrize(("unit", "scale"), [("meter", 1e-3), ("micron", 1e3), ("unknown", 1)])
def test_nifti_units_and_scaled_intensities(tmp_path, unit, scale):
    def save(path, voxels):
        affine = np.diag([scale, scale, scale, 1]) @ RAS @ OBLIQUE
        image = nibabel.Nifti1Image(voxels.astype(float), affine, dtype=np.int16)
        image.header.set_xyzt_units(unit, "sec")
        image.to_filename(path)
        assert nibabel.load(path).dataobj.slope != 1
        return path

    assert_phantom(load(tmp_path, save=save))


def test_nrrd_units(tmp_path):
    def save(path, voxels):
        content = save_itk(path, voxels, scale=0.1).read_bytes()
        path.write_bytes(content.replace(b"kinds:", b'space units: "cm" "cm" "cm"\nkinds:', 1))
        return path

    assert_phantom(load(tmp_path, save=save, suffix=".nrrd"))


def with_pixdim(path, voxels, affine, pixdim):
    image = nibabel.Nifti1Image(voxels, RAS @ affine)
    image.header["pixdim"][1:4] = pixdim
    image.to_filename(path)
    return path


@pytest.mark.parametrize(("affine", "pixdim"), [(np.eye(4), SPACING), (STRAIGHT, 1)])
def test_spacing_in_one_place_alone(tmp_path, affine, pixdim):
    scan = load(tmp_path, save=partial(with_pixdim, affine=affine, pixdim=pixdim))
    assert_phantom(scan, STRAIGHT)


@pytest.mark.parametrize(
    ("affine", "pixdim", "cause"),
    [
        (STRAIGHT, (2, 2, 5), "3×3×8 mm by its affine, but .* 2×2×5 mm by its pixdim"),
        (np.eye(4), 1, "not the size of a heart"),
        (np.eye(4), SPACING / 1000, "not the size of a heart"),
    ],
)
def test_doubtful_spacing_is_refused(tmp_path, affine, pixdim, cause):
    with pytest.raises(SubjectError, match=cause):
        load(tmp_path, save=partial(with_pixdim, affine=affine, pixdim=pixdim))


def moved(x):
    return OBLIQUE @ nibabel.affines.from_matvec(np.eye(3), [x, 0, 0])


@pytest.mark.parametrize(
    ("column", "voxels", "affine", "cause"),
    [
        ("es", np.where(PAIR[1] == 25, np.nan, PAIR[1]), OBLIQUE, "holds NaN"),
        ("es", PAIR[1] * 1e300, OBLIQUE, "infinite"),
        ("es", PAIR[1] * 0, OBLIQUE, "is blank"),
        ("es", PAIR[1] + 0j, OBLIQUE, "complex"),
        ("es", PAIR[1, :, :, :1], OBLIQUE, "fewer than 3 slices"),
        ("es", PAIR[1, 1:], OBLIQUE, "another grid .*39×36×6.*40×36×6"),
        ("es", IMAGES, OBLIQUE, "10 frames where one is expected"),
        ("es_mask", PAIR_MASKS[1, :, :, 1:], OBLIQUE, "another grid .*40×36×5.*40×36×6"),
        ("es_mask", PAIR_MASKS[1], OBLIQUE * [1.1, 1, 1, 1], "another grid .*3.3×3×8"),
        ("es_mask", PAIR_MASKS[1], STRAIGHT, "another grid .*axes"),
        ("es_mask", PAIR_MASKS[1], moved(3), "another grid .*origin"),
    ],
)
def test_a_fault_names_subject_file_and_cause(tmp_path, column, voxels, affine, cause):
    columns = save_pair(tmp_path)
    save_nifti(columns[column], voxels, affine)
    with pytest.raises(SubjectError, match=f"^s1: .*{column}.nii.gz .*{cause}"):
        subject_of(**columns).load()


def test_a_mask_may_be_off_by_part_of_a_voxel(tmp_path):
    columns = save_pair(tmp_path)
    save_nifti(columns["ed_mask"], PAIR_MASKS[0], moved(0.5))
    assert_phantom(subject_of(**columns).load())


def test_a_missing_mask_matters_only_when_masks_are_read(tmp_path):
    columns = save_pair(tmp_path)
    columns["es_mask"].unlink()
    assert subject_of(**columns).load(masks=False).masks is None
    with pytest.raises(SubjectError, match=r"es_mask\.nii\.gz is missing"):
        subject_of(**columns).load()


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_truncated_files(tmp_path, suffix, share, compress):
    columns = save_pair(tmp_path, save=partial(save_itk, compress=compress), suffix=suffix)
    content = columns["es"].read_bytes()
    columns["es"].write_bytes(content[: int(share * len(content))])
    with pytest.raises(SubjectError, match=f"es{suffix} is truncated"):
        subject_of(**columns).load()


def test_a_flipped_bit_fails_the_checksum(tmp_path):
    columns = save_pair(tmp_path)
    content = bytearray(gzip.compress(gzip.decompress(columns["es"].read_bytes()), 0))
    content[9000] ^= 1
    columns["es"].write_bytes(content)
    with pytest.raises(SubjectError, match="damaged"):
        subject_of(**columns).load()


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_a_huge_claim_is_refused_before_allocation(tmp_path, suffix):
    columns = save_pair(tmp_path, save=save_itk, suffix=suffix)
    sizes = [(b"40 36 6", b"30000 30000 600"), np.array([[40, 36, 6], [30000, 30000, 600]], "<i2")]
    true, claimed = map(bytes, sizes[suffix == ".nii"])
    columns["ed"].write_bytes(columns["ed"].read_bytes().replace(true, claimed, 1))
    subject = subject_of(**columns)
    tracemalloc.start()
    with pytest.raises(SubjectError, match="claims 30000×30000×600"):
        subject.load()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_fingerprints_follow_content_alone(tmp_path):
    def fingerprint(images):
        return scan_fingerprint(load(tmp_path, images=images, masks=()))

    copies = [PAIR, PAIR * 0.37 - 5, PAIR[:, ::-1], PAIR[..., ::-1], PAIR.swapaxes(1, 2)]
    assert len(set(map(fingerprint, copies))) == 1
    others = [beating_heart(seed)[0][[ED - 1, ES - 1]] for seed in range(5)]
    assert len(set(map(fingerprint, others))) == 5


def test_the_stamp_follows_a_detached_data_file(tmp_path):
    subject = subject_of(**save_pair(tmp_path, save=save_itk, suffix=".mhd"))
    before = subject.stamp
    assert subject.stamp == before
    (tmp_path / "es.raw").write_bytes(b"")
    assert subject.stamp != before
