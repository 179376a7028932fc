import pickle

import numpy as np
import pandas as pd
import pytest

from ssl_dask.cohort import check, file_stem, read_cohort
from ssl_dask.errors import InputError, SubjectError
from tests.cohort.phantoms import (
    ED,
    ES,
    IMAGES,
    MASKS,
    PAIR,
    PAIR_MASKS,
    beating_heart,
    save_acdc,
    save_nifti,
    save_pair,
)


def test_the_official_acdc_download(tmp_path):
    database = tmp_path / "ACDC" / "database"
    save_acdc(database / "training" / "patient001")
    (database / "training" / "MANDATORY_CITATION.md").touch()
    unlabelled = save_acdc(database / "testing" / "patient101", f"ED: {ED}\nES: {ES}\n")
    for path in unlabelled.glob("*.nii.gz"):
        path.unlink()
    save_nifti(unlabelled / "patient101_4d.nii.gz", IMAGES)

    (subject,) = read_cohort(tmp_path)
    assert (subject.id, subject.label, subject.height, subject.weight) == (
        "patient001",
        "DCM",
        184,
        95,
    )
    assert subject.load().frames == (ED, ES)
    for folder in (unlabelled, unlabelled.parent):
        (subject,) = read_cohort(folder)
        assert (subject.id, subject.label, subject.has_masks) == ("patient101", None, False)
        np.testing.assert_array_equal(subject.load().images, PAIR)
    (database / "training").rename(database / "other")
    with pytest.raises(InputError, match="several sets"):
        read_cohort(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_info_as_typed(tmp_path, encoding):
    info = '# Hôpital\r\n\r\ned = 03\r\n ES:8.0 # late\r\ngroup: "DCM" \r\nHeight:\t1,84 m'
    (save_acdc(tmp_path / "p") / "Info.cfg").write_bytes(info.encode(encoding))
    (subject,) = read_cohort(tmp_path)
    assert (subject.label, subject.height, subject.weight) == ("DCM", 184, None)
    assert subject.load().frames == (ED, ES)


def test_one_subjects_fault_stops_no_other(tmp_path):
    infos = {"b": "ED: one\nES: 8", "c": "ES: 8", "d": "ED: 3\nES: 8\nES: 9", "e": "ED: 3\nES: 9"}
    for name, info in infos.items():
        save_acdc(tmp_path / name, info)
    (save_acdc(tmp_path / "f") / "Info.cfg").unlink()
    (tmp_path / "patient009").mkdir()
    save_acdc(tmp_path / "a")
    good, *bad = read_cohort(tmp_path)
    assert good.load().masks is not None
    causes = ["Info.cfg: The ED 'one'", "is not given", "ES twice", "e_frame09.nii.gz is missing"]
    for subject, cause in zip(bad, [*causes, "cfg is missing", "cfg is missing"], strict=True):
        with pytest.raises(SubjectError, match=f"^{subject.id}: .*{cause}"):
            subject.load()


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "chosen").mkdir()
    (tmp_path / "chosen" / "p1").symlink_to(save_acdc(tmp_path / "all" / "p1"))
    (tmp_path / "chosen" / "loop").symlink_to(tmp_path / "chosen")
    assert read_cohort(tmp_path / "chosen").ids == ["p1"]


def test_mnms(tmp_path):
    for folder in ("Training/Labeled/007", "Testing/1E5000", "Testing/ABSENT"):
        stem = tmp_path / folder / folder.rpartition("/")[2]
        save_nifti(stem.with_name(f"{stem.name}_sa.nii.gz"), IMAGES)
        save_nifti(stem.with_name(f"{stem.name}_sa_gt.nii.gz"), np.float32([0, 3, 2, 1])[MASKS])
    table = tmp_path / "211230_M&Ms_Dataset_information.csv"
    table.write_text(
        ",External code,Vendor,ED,ES,Pathology,Height,Weight\n"
        f"0,007,A,{ED - 1},{ES - 1},ARV,,80.0\n1,1E5000,B,0,0,NOR,170,\n2,ELSEWHERE,B,0,9,NOR,,\n"
    )
    (tmp_path / "unrelated.xlsx").touch()
    cohort = read_cohort(tmp_path)
    assert read_cohort(table) == cohort
    assert read_cohort(tmp_path / "Training" / "Labeled") == cohort[["007"]]
    assert cohort.labels == ["NOR", None, "ARV"]
    assert cohort["007"].columns == {"Vendor": "A", "split": "Training"}
    for name in ("007", "1E5000"):
        scan = cohort[name].load()
        assert scan.frames == (ED, ES)
        np.testing.assert_array_equal(scan.images, PAIR)
        np.testing.assert_array_equal(scan.masks, PAIR_MASKS)
    with pytest.raises(SubjectError, match="0 rows"):
        cohort["ABSENT"].load()


def test_nothing_there(tmp_path):
    with pytest.raises(InputError, match="Found no subjects"):
        read_cohort(tmp_path)
    with pytest.raises(InputError, match="no folder or manifest"):
        read_cohort(tmp_path / "absent")


def test_subsets_and_joins():
    table = {"label": ["DCM", "dcm ", None, "NA"], "ed": "a.nii", "es": "b.nii", "site": 1.0}
    cohort = read_cohort(pd.DataFrame(table, pd.Index(list("abcd"), name="subject")))
    assert cohort.labels == ["DCM", "DCM", None, "NA"]
    assert cohort[-1] is cohort["d"] is cohort[np.int64(3)] and "d" in cohort
    for key in (slice(2), [0, 1], np.arange(2), ["a", "b"], cohort.table.label == "DCM"):
        assert cohort[key].ids == ["a", "b"]
    assert cohort[:1] + cohort[1:] == cohort == pickle.loads(pickle.dumps(cohort))
    assert cohort.table.loc["a", "site"] == "1" and len(cohort[[]].table) == 0
    assert repr(cohort) == "<Cohort of 4 subjects; DCM 2, NA 1; 1 with no label; 0 with masks>"
    with pytest.raises(InputError, match="More than one subject is called a"):
        cohort + cohort[:1]
    with pytest.raises(IndexError):
        cohort[[True, False]]


def test_ids_cannot_steer_a_path():
    ids = ["../x", "/x", "..", "a/b", "a\\b", "a_b", "-rf", "C:x", "é" * 300, "é" * 301]
    stems = [file_stem(name) for name in ids]
    assert len(set(stems)) == len(ids) and file_stem("patient_0.7-a") == "patient_0.7-a"
    assert not any(set(stem) & set("/\\:") or stem[0] in ".-" or stem[99:] for stem in stems)


def test_check_lists_everything_at_once(tmp_path):
    files = save_pair(tmp_path / "a")
    other = save_pair(tmp_path / "b", beating_heart(1)[0][[ED - 1, ES - 1]])
    other["es_mask"].write_text("cut short")
    rows = [
        {"subject": "<i>a", "label": "<script>", "height": "80 cm", "<b>": "=1", **files},
        {"subject": "=copy", "label": "NOR", "group": "g", "fold": 1, **files},
        {"subject": "twice", **other, "ed": tmp_path / "gone.nii"},
        {"subject": "warps", "ed_warp": files["ed"], "es_warp": "w.nii", "es_affine": "w.mat"},
    ]
    cohort = read_cohort(pd.DataFrame(rows))
    findings = check(cohort)
    assert not findings.ok and check(cohort[:2]).ok
    assert [problem.subject for problem in findings.problems] == ["twice"] * 2 + ["warps"] * 2
    assert findings.duplicates == [["<i>a", "=copy"]]
    for words in (
        "gone.nii is missing",
        "es_mask.nii.gz is truncated",
        "w.mat is missing",
        "different labels",
        "too few subjects",
        "40×36×6 voxels of 3×3×8 mm",
        "2 of 4 subjects",
    ):
        assert words in str(findings) and words in findings._repr_html_()
    for page in (findings._repr_html_(), cohort._repr_html_()):
        assert "&lt;script&gt;" in page and "<script>" not in page and "<i>" not in page

    manifest = tmp_path / "found.csv"
    findings.write_manifest(manifest)
    assert read_cohort(manifest) == cohort
    assert "'=copy,NOR,a/ed.nii.gz," in manifest.read_text()
    manifest.write_text("my labels")
    with pytest.raises(InputError, match="may hold your labels"):
        findings.write_manifest(manifest)
    assert manifest.read_text() == "my labels"
