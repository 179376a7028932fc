import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import ssl_dask as sd
from ssl_dask.anatomy.generated import generate_heart
from ssl_dask.anatomy.indices import measure_indices
from ssl_dask.cohort import Cohort, Subject, Warps
from ssl_dask.cohort.sources import Pair
from ssl_dask.fields.compute import find_atlas
from ssl_dask.fields.warp_import import import_warps
from ssl_dask.registration import jacobian_determinant

OBLIQUE = Rotation.from_euler("xyz", (30, -50, 100), degrees=True).as_matrix() * [1, -1, 1]
TURN = Rotation.from_euler("xyz", (10, 5, 35), degrees=True).as_matrix()


def oblique_image(voxels, spacing):
    image = sitk.GetImageFromArray(voxels.T)
    image.SetSpacing(spacing.tolist())
    image.SetDirection(OBLIQUE.ravel().tolist())
    image.SetOrigin((40, -90, 15))
    return image


def write_scan(scan, folder, name):
    paths = [folder / f"{name}_{part}.nii" for part in ("ed", "es", "ed_mask", "es_mask")]
    for path, voxels in zip(paths, [*scan.images, *scan.masks], strict=True):
        sitk.WriteImage(oblique_image(voxels, scan.spacing), path)
    return Pair(*paths)


@pytest.fixture(scope="module")
def scan():
    whole = generate_heart("NOR", 5).scan
    box = tuple(slice(max(i.min() - 12, 0), i.max() + 12) for i in np.nonzero(whole.masks)[1:3])
    return replace(whole, images=whole.images[:, *box], masks=whole.masks[:, *box])


@pytest.fixture(scope="module")
def files(scan, tmp_path_factory):
    return write_scan(scan, tmp_path_factory.mktemp("template"), "template")


@pytest.fixture(scope="module")
def template(files):
    return sd.build_atlas(
        Cohort([]), template=[files.ed, files.es], template_mask=[files.ed_mask, files.es_mask]
    )


def affine_about_centre(matrix, files, shift=(0, 0, 0)):
    image = sitk.ReadImage(files.ed)
    centre = image.TransformContinuousIndexToPhysicalPoint([n / 2 for n in image.GetSize()])
    return sitk.AffineTransform(np.ravel(matrix).tolist(), shift, centre)


def write_warp(path, matrix, files):
    image = sitk.ReadImage(files.ed)
    grid = image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()
    transform = affine_about_centre(matrix, files)
    sitk.WriteImage(
        sitk.TransformToDisplacementField(transform, sitk.sitkVectorFloat32, *grid), path
    )
    return path


def heart_jacobian(u, atlas):
    determinants = jacobian_determinant(u[..., 0], atlas.grid.spacing)
    return np.median(determinants[atlas.tissues[0].sum(axis=0) > 0.5])


@pytest.mark.parametrize(("suffix", "kind"), [("nii.gz", "mat"), ("mha", "tfm"), ("nrrd", "h5")])
def test_size_stays_and_pose_goes(scan, files, template, tmp_path, suffix, kind):
    path, affine = (
        write_warp(tmp_path / f"w.{suffix}", 1.05 * np.eye(3), files),
        tmp_path / f"a.{kind}",
    )
    sitk.WriteTransform(affine_about_centre(TURN * 1.2 / 1.05, files, (30, -8, 12)), affine)
    u, measured = import_warps(Subject("a", Warps(path, path, affine, affine)), template)
    assert heart_jacobian(u, template) == pytest.approx(1.728, abs=0.02)
    heart = template.tissues[0, 2] > 0.9
    leftover = (u[..., 0] - 0.2 * template.grid.points)[:, heart]
    assert leftover.std(axis=1).max() < 0.2
    own = measure_indices(scan.masks, scan.spacing)
    assert measured["lv_edv_ml"] == pytest.approx(1.728 * own["lv_edv_ml"], rel=0.08)
    assert measured["lv_ef"] == pytest.approx(own["lv_ef"], abs=0.04)


def test_a_point_meets_the_warp_before_the_affine(files, template, tmp_path):
    stretch, affine = np.diag([1.3, 1, 0.9]), tmp_path / "a.mat"
    sitk.WriteTransform(affine_about_centre(TURN, files), affine)
    path = write_warp(tmp_path / "w.nii", stretch, files)
    turned = import_warps(Subject("a", Warps(path, path, affine, affine)), template)[0]
    assert np.allclose(
        turned, import_warps(Subject("a", Warps(path, path)), template)[0], atol=0.01
    )


def with_intent(path, intent, signs=(1, 1, 1)):
    image = nibabel.load(path)
    changed = nibabel.Nifti1Image(image.get_fdata() * signs, image.affine)
    changed.header.set_intent(intent)
    nibabel.save(changed, path.with_name(f"{intent}.nii"))
    return path.with_name(f"{intent}.nii")


def test_ras_vectors_give_the_same_field(files, template, tmp_path):
    lps = write_warp(tmp_path / "w.nii", np.diag([1.2, 0.9, 1]), files)
    ras = with_intent(lps, 1006, (-1, -1, 1))
    a, b = (import_warps(Subject("a", Warps(path, path)), template)[0] for path in (lps, ras))
    assert np.allclose(a, b, atol=1e-3)


def test_doubtful_warps_are_refused_with_the_cause(files, template, tmp_path):
    good = write_warp(tmp_path / "w.nii", np.eye(3), files)
    inverse = write_warp(tmp_path / "1InverseWarp.nii", np.eye(3), files)
    elsewhere, text = sitk.ReadImage(good), tmp_path / "flirt.txt"
    elsewhere.SetOrigin((400, 0, 0))
    sitk.WriteImage(elsewhere, tmp_path / "elsewhere.nii")
    np.savetxt(text, np.eye(4))
    causes = {
        "voxels or millimetres": Warps(good, with_intent(good, 0)),
        "inverse warp": Warps(inverse, good),
        "is no warp": Warps(files.ed, good),
        "covers only 0%": Warps(good, tmp_path / "elsewhere.nii"),
        "not a 3-D linear transform": Warps(good, good, text, text),
        "both, or neither": Warps(good, good, text),
        "absent.nii": Warps(good, tmp_path / "absent.nii"),
        "Give its warps": files,
    }
    for cause, source in causes.items():
        with pytest.raises(sd.SubjectError, match=f"(?s)^p7: .*{cause}"):
            import_warps(Subject("p7", source), template)


@pytest.mark.parametrize("given", ["nothing", "image", "region", "tissues"])
def test_a_cohort_of_warps_is_classified(files, scan, tmp_path, given):
    rows = []
    for i, scale in enumerate([0.85, 0.87, 0.89, 1.11, 1.13, 1.15, 0.88, 1.12]):
        ed = write_warp(tmp_path / f"{i}_ed.nii", scale * np.eye(3), files)
        rows.append((f"s{i}", "big" if scale > 1 else "small", ed, ed))
    cohort = sd.read_cohort(pd.DataFrame(rows, columns=["subject", "label", "ed_warp", "es_warp"]))
    region = tmp_path / "region.nii"
    sitk.WriteImage(oblique_image(np.uint8(scan.masks[0] > 1), scan.spacing), region)
    mask = {"region": region, "tissues": files.ed_mask}.get(given)
    atlas = None
    if given != "nothing":
        atlas = sd.build_atlas(cohort, template=files.ed, template_mask=mask)
    sd.CardiacClassifier(anatomy=atlas).fit(cohort[:6]).save(tmp_path / "model.zarr")
    table = sd.load_model(tmp_path / "model.zarr").diagnose(cohort[6:])
    assert table["predicted"].tolist() == ["small", "big"]
    assert table["lv_edv_ml"].notna().all() == (given == "tissues")
    assert (find_atlas(tmp_path / "model.zarr").tissues is None) == (given != "tissues")


def test_a_registration_by_ants_keeps_the_volume_ratio(files, scan, template, tmp_path):
    ants = pytest.importorskip("ants")
    # Registering the outlines makes a few iterations enough.
    fixed = sitk.Cast(sitk.ReadImage(files.ed_mask), sitk.sitkFloat32)
    moving = sitk.Image(fixed)
    moving.SetSpacing(np.multiply(fixed.GetSpacing(), (1.2, 1.2, 1)).tolist())
    pair = []
    for name, image in {"fixed.nii": fixed, "moving.nii": moving}.items():
        sitk.WriteImage(image, tmp_path / name)
        pair.append(ants.image_read(str(tmp_path / name)))
    prefix = str(tmp_path / "s_")
    ants.registration(
        *pair,
        "SyN",
        outprefix=prefix,
        aff_metric="meansquares",
        syn_metric="meansquares",
        aff_iterations=(200, 50),
        aff_shrink_factors=(4, 2),
        aff_smoothing_sigmas=(2, 1),
        reg_iterations=(5, 0),
    )
    path, affine = tmp_path / "s_1Warp.nii.gz", tmp_path / "s_0GenericAffine.mat"
    u, _ = import_warps(Subject("a", Warps(path, path, affine, affine)), template)
    assert heart_jacobian(u, template) == pytest.approx(1.44, rel=0.1)


@pytest.fixture(scope="module")
def exported(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    source = write_scan(generate_heart("DCM", 6).scan, folder, "dilated")
    healthy = Cohort([Subject("healthy", files, label="NOR")])
    atlas = sd.build_atlas(healthy, learn_tissues=False)
    broken = Subject("broken", Pair(folder / "absent.nii", source.es))
    failures = sd.export_warps(Cohort([Subject("../a", source), broken]), atlas, folder / "out")
    assert [error.subject for error in failures] == ["broken"]
    return source, atlas, folder / "out"


def by_simpleitk(image, reference, field):
    transform = sitk.DisplacementFieldTransform(sitk.ReadImage(field, sitk.sitkVectorFloat64))
    moved = sitk.Resample(
        sitk.ReadImage(image, sitk.sitkFloat32), sitk.ReadImage(reference), transform
    )
    return sitk.GetArrayFromImage(moved).T


def by_ants(image, reference, field):
    ants = pytest.importorskip("ants")
    pair = (ants.image_read(str(path)) for path in (reference, image))
    return ants.apply_transforms(*pair, [str(field)]).numpy()


def assert_reproduced(apply, source, out):
    (folder,) = (out / "exported-subjects").iterdir()
    for phase in ("ed", "es"):
        reference = out / "exported-atlas" / f"{phase}.nii.gz"
        theirs = apply(getattr(source, phase), reference, folder / f"{phase}_warp.nii.gz")
        ours = nibabel.load(folder / f"{phase}_warped.nii.gz").get_fdata()
        assert ours.std() > 0
        assert np.mean(np.abs(theirs - ours) > 1e-3 * ours.max()) < 1e-3


@pytest.mark.parametrize("apply", [by_simpleitk, by_ants])
def test_other_tools_reproduce_our_warped_image(exported, apply):
    assert_reproduced(apply, exported[0], exported[2])


@pytest.mark.parametrize("apply", [by_simpleitk, by_ants])
def test_they_do_so_from_a_real_scan(exported, acdc, tmp_path, apply):
    cohort = sd.read_cohort(acdc)[["patient004"]]
    sd.export_warps(cohort, exported[1], tmp_path / "out")
    assert_reproduced(apply, cohort[0].source, tmp_path / "out")


def test_exported_warps_come_back_with_the_hearts_volumes(exported, tmp_path):
    source, _, out = exported
    cohort = sd.read_cohort(out / "exported.csv")
    images, masks = (
        [out / "exported-atlas" / f"{phase}{part}.nii.gz" for phase in ("ed", "es")]
        for part in ("", "_mask")
    )
    atlas = sd.build_atlas(cohort, template=images, template_mask=masks)
    fields = sd.compute_fields(cohort, atlas, tmp_path / "fields.zarr")
    scan = Subject("a", source).load()
    true = measure_indices(scan.masks, scan.spacing)
    assert fields["lv_edv_ml"].item() == pytest.approx(true["lv_edv_ml"], rel=0.1)
    assert fields["lv_esv_ml"].item() == pytest.approx(true["lv_esv_ml"], rel=0.15)


def test_export_leaves_a_users_folder_alone(exported, tmp_path):
    (tmp_path / "manifest.csv").write_text("mine")
    with pytest.raises(sd.InputError):
        sd.export_warps(Cohort([Subject("a", exported[0])]), exported[1], tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.csv"]


def test_the_example_cross_validates_warps(files, tmp_path):
    rows = []
    for number in range(10):
        scale = (1 + 0.2 * (number % 2) + 0.005 * number) * np.eye(3)
        warp = write_warp(tmp_path / f"{number}.nii", scale, files)
        rows.append((number, "AB"[number % 2], warp, warp))
    manifest = tmp_path / "manifest.csv"
    pd.DataFrame(rows, columns=["subject", "label", "ed_warp", "es_warp"]).to_csv(
        manifest, index=False
    )
    example = Path(__file__).parents[2] / "examples" / "own_warps.py"
    command = [sys.executable, example, manifest, files.ed, files.ed_mask]
    assert "Accuracy 1.00" in subprocess.check_output(command, text=True)
