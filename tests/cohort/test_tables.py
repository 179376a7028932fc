import csv

import openpyxl
import pandas as pd
import pytest

from ssl_dask.cohort import Warps, read_cohort, tables, write_table
from ssl_dask.cohort.cells import parse_height, parse_weight
from ssl_dask.errors import InputError, SubjectError

CLEAN = (
    "subject,label,ed,es,height,Site\n"
    "007,NA,a/ed.nii,a/es.nii,175.5,Genève\n"
    "Müller,DCM,b/ed.nii,b/es.nii,,01\n"
)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "manifest.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_cohort(path)

    return read


def test_cells_stay_as_typed(read, tmp_path):
    cohort = read(CLEAN)
    assert (cohort.ids, cohort.labels) == (["007", "Müller"], ["NA", "DCM"])
    assert cohort.table["Site"].tolist() == ["Genève", "01"]
    assert (cohort[0].source.ed, cohort[0].height) == (tmp_path / "a" / "ed.nii", 175.5)
    assert read_cohort(tmp_path) == cohort


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        f"```csv\n{CLEAN}Total,,,,175.5,\n```",
        CLEAN.replace("Site\n", "Site\n,,,,(mm),\n").replace("175.5", "1755"),
        CLEAN.replace("\n", ",,\r\n,-,,\r\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("ü", "u\u0308").replace("DCM", "DCM\u00a0\u200b"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("175.5", "175,5"),
        "Our cohort, 2026\nSubject\nSubject:,hearts\n\n" + CLEAN + "# checked, twice\n",
        CLEAN.replace("subject,label,ed,es,height", "Subject ID,Label,ED,ES,Height (m)").replace(
            "175.5", "1.755"
        ),
        CLEAN.replace("Müller", CLEAN.splitlines()[0] + "\nMüller").replace(",,", ",N/A,"),
    ],
)
def test_tables_as_people_save_them(read, content):
    assert read(content) == read(CLEAN)


def test_each_value_has_one_spelling(read):
    values = ["DCM", "dcm ", "DCM.", "\uff24CM", "1.0", "1", "1.10", "1.1"]
    rows = [f"{number},a.nii" + f",{value}" * 4 for number, value in enumerate(values)]
    table = read("\n".join(["subject,cine,label,group,fold,site", *rows])).table
    for column in ("label", "group", "fold", "site"):
        assert table[column].tolist() == ["DCM"] * 4 + ["1", "1", "1.10", "1.1"]


def test_a_workbook(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in csv.reader(["Title", "", *CLEAN.splitlines()]):
        sheet.append(row)
    sheet["A4"], sheet["E4"] = 7, 175.5
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "book.xlsx")
    assert read_cohort(tmp_path / "book.xlsx") == read(CLEAN)


def test_warps(read, tmp_path):
    (subject,) = read("subject,ed_warp,es_warp,ed_affine\na,1.nii,2.nii,1.mat")
    assert subject.source == Warps(tmp_path / "1.nii", tmp_path / "2.nii", tmp_path / "1.mat")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header"),
        (CLEAN.replace("subject", "name"), "no header"),
        (CLEAN.replace(",es,", ",sys,"), "needs either ed and es"),
        (CLEAN.replace("Site", "Label"), "More than one column"),
        (CLEAN.replace("Müller", "007"), "More than one subject is called 007"),
        (CLEAN.replace("Genève", '"Genève'), "quotes"),
        (CLEAN.splitlines()[0], "no subjects"),
    ],
)
def test_faults_of_the_whole_table(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("175.5", "tall", "height 'tall'"),
        ("175.5", "175,5", "more cells than the header"),
        ("a/es.nii", "", "gives ed, but needs"),
        ("007", "", "no subject id"),
    ],
)
def test_faults_of_one_row(read, old, new, cause):
    bad, good = read(CLEAN.replace(old, new))
    assert good == read(CLEAN)[1]
    with pytest.raises(SubjectError, match=f"row 2 of .*manifest.csv: .*{cause}"):
        bad.load()


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_TABLE_BYTES"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(tables, limit, 1)
    with pytest.raises(InputError, match=r"(?i)we take up to"):
        read(CLEAN)


def test_heights_and_weights():
    for text in ("175", "1.75", "1,75", "175cm", "1.75 M", "1750 mm", "1.75E+02", "68.9 in"):
        assert parse_height(text) == pytest.approx(175, abs=0.01)
    assert parse_height("69", "cm") == 69 and parse_height("0") is None
    assert parse_weight("176.4", "lb") == pytest.approx(80, abs=0.02)
    for text in ("69", "5.9", "1750", "-175", "inf", "5'9", "175 kg"):
        with pytest.raises(InputError, match="height"):
            parse_height(text)
    with pytest.raises(InputError, match="weight"):
        parse_weight("80000")


def test_written_text_is_no_formula(tmp_path):
    texts = ["=1+1", "+A1", "-A1", "@SUM(1)", " =1", "a;=1", "-5", "a-b", None]
    frame = pd.DataFrame({"=name": texts, "kind": pd.Categorical(texts), "number": -0.5})
    write_table(frame, tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    safe = ["'=1+1", "'+A1", "'-A1", "'@SUM(1)", "' =1", "a;'=1", "-5", "a-b", ""]
    assert header == ["'=name", "kind", "number"]
    assert rows == [[text, text, "-0.5"] for text in safe]
    assert frame["=name"][0] == "=1+1"
