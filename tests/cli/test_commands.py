import json
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

import ssl_dask as sd
from ssl_dask.anatomy import generated
from ssl_dask.cli import main
from ssl_dask.cli.options import parse_label_map
from ssl_dask.cohort.manifest import write_manifest
from tests.evaluation.toys import toy_fields


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and gives its exit status and all that it said."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(line.split())
        return status, "".join(capsys.readouterr())

    return run


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ssl_dask", "evaluate", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--memory-limit" in done.stdout and "cyclopts" in imported
    assert not imported & {"numpy", "pandas", "dask", "numba"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evalute f.zarr", "evaluate"),
        ("evaluate f.zarr", "--out"),
        ("evaluate f.zarr --out run --fold 3", "--folds"),
        ("evaluate f.zarr --out run --folds 1", "folds must be"),
        ("evaluate f.zarr --out run --masks none", "ignore"),
        ("predict m.zarr f.zarr --out p.csv --masks None", "ignore"),
        ("evaluate f.zarr --out run --memory-limit lots", "2GB"),
        ("evaluate f.zarr --out run --label-map A", "ARV=RV"),
        ("evaluate f.zarr --out run --model f.zarr", "not the model"),
        ("evaluate nowhere --out run", "nowhere"),
        ("evaluate f.zarr --out mine.csv", "is a file"),
        ("evaluate f.zarr --out mine.csv/run", "cannot write"),
        ("evaluate f.zarr --out f.zarr", "left as it is"),
        ("fit f.zarr --out f.zarr", "left as it is"),
        ("predict m.zarr f.zarr --out mine.csv", "left as it is"),
        ("predict m.zarr f.zarr --out new.csv", "no model"),
        ("features m.zarr f.zarr --out new.xlsx", "ends in .csv"),
        ("reproduce f.zarr --out run --only table9", "table2, figure2, table3"),
        ("fit f.zarr --out m.zarr --template ed.nii", "Drop --template"),
        ("register nowhere --out new.zarr --export mine.csv", "is a file"),
        ("demo --out mine.csv", "is a file"),
    ],
)
def test_bad_usage_is_refused_before_any_work(run, tmp_path, line, message):
    sd.write_fields(toy_fields((5, 5)), "f.zarr")
    (tmp_path / "mine.csv").write_text("subject,label\n")
    before = sorted(tmp_path.rglob("*"))
    status, said = run(line)
    assert status == 2 and message in said and "Fold 1" not in said
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / "mine.csv").read_text() == "subject,label\n"


def test_label_maps_as_people_type_them():
    assert parse_label_map(["ARV=RV,HHD = HCM", "dilated, mild=DCM"]) == {
        "ARV": "RV",
        "HHD": "HCM",
        "dilated, mild": "DCM",
    }
    with pytest.raises(sd.InputError, match="two names"):
        parse_label_map(["A=B", "A=C"])


def test_every_command_on_field_stores(run, tmp_path):
    sd.write_fields(toy_fields((6, 6)), "train.zarr")
    sd.write_fields(toy_fields((2, 2), seed=1, label=["A", "A", "Bee", "Bee"]), "new.zarr")
    assert run("fit train.zarr --out m.zarr --controls A --workers 1 --memory-limit 8GB")[0] == 0
    for _ in range(2):
        status, said = run("predict m.zarr new.zarr --out p.csv --masks ignore")
        assert status == 0 and "s1-03: B" in said
        assert run("features m.zarr new.zarr --out f.csv")[0] == 0
    assert (
        (tmp_path / "p.csv")
        .read_text()
        .startswith(
            "subject,predicted,p_A,p_B,ed_frame,es_frame,lv_edv_ml,lv_ef,rv_edv_ml,rv_ef,"
            "mask_used,warning"
        )
    )
    assert pd.read_csv("f.csv")["subject"].tolist() == ["s1-00", "s1-01", "s1-02", "s1-03"]
    assert run("evaluate new.zarr --out run --model m.zarr --label-map Bee=B")[0] == 0
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert (metrics["accuracy"], metrics["subjects"]) == (1, 4)


def test_one_bad_subject_is_named_and_the_others_finish(run, tmp_path, hearts, fitted):
    fitted.save("m.zarr")
    good = hearts[[0, 1, 5, 6]]
    lost = replace(hearts[2], id="lost", source=replace(hearts[2].source, es=tmp_path / "no.nii"))
    write_manifest(good + sd.Cohort([lost]), "cohort.csv")
    for line, expected in {
        "check cohort.csv --write-manifest again.csv": 2,
        "register cohort.csv --out f.zarr --anatomy m.zarr": 1,
        "fit f.zarr --out own.zarr": 1,
        "predict m.zarr f.zarr --out stored.csv": 1,
        "predict m.zarr cohort.csv --out p.csv --report pages": 1,
    }.items():
        status, said = run(line)
        assert status == expected and "lost" in said and "no.nii" in said, said
    assert sd.read_cohort("again.csv").ids == [*good.ids, "lost"]
    assert pd.read_csv("p.csv")["predicted"].isna().tolist() == [False] * 4 + [True]
    assert len(list((tmp_path / "pages").glob("*.html"))) == 5


def test_exported_warps_come_back_with_their_template(run, hearts):
    write_manifest(hearts[:2], "cohort.csv")
    assert run("register cohort.csv --out f.zarr --masks ignore --export w")[0] == 0
    ed, es = "w/exported-atlas/ed", "w/exported-atlas/es"
    template = (
        f"--template {ed}.nii.gz {es}.nii.gz --template-mask {ed}_mask.nii.gz {es}_mask.nii.gz"
    )
    status, said = run(f"register w/exported.csv --out back.zarr {template}")
    assert status == 0, said
    ours, back = (sd.open_fields(name)["lv_edv_ml"].values for name in ("f.zarr", "back.zarr"))
    assert back == pytest.approx(ours, rel=0.15)


def test_the_demo_evaluates_an_ordinary_cohort(run, tmp_path, monkeypatch):
    # Fewer hearts keep this short.
    monkeypatch.setattr(generated.heart, "LABELS", ("NOR", "DCM"))
    monkeypatch.setattr(
        generated, "write_generated_cohort", partial(generated.write_generated_cohort, per_class=3)
    )
    status, said = run("demo --out demo")
    assert status == 0 and "demo/report.html" in said
    table = pd.read_csv("demo/predictions.csv")
    assert table["subject"].tolist() == sd.read_cohort("demo/cohort").ids
    assert (table["label"] == table["predicted"]).mean() > 0.8
