import gzip
import io
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

from leakaudit.data.run_checks import run_data_checks
from leakaudit.data.sample_sheets import SheetError, read_study
from leakaudit.data.split_labels import build_folds
from leakaudit.records import Target
from tests.data.support import get_leaked_rows, get_single_measurement

pytestmark = pytest.mark.filterwarnings("error")

CANONICAL_CSV = """\
patient_id,age,crp,status,set
007,61,1.5,case,train
7,47,2.25,control,test
12,55,,case,train
12,56,0.5,case,test
31,70,3.5,control,train
"""
LINES = CANONICAL_CSV.splitlines()


@pytest.fixture
def read(tmp_path):
    def write_and_read_study(
        *contents, name="sheet.csv", split="set", outcome="status", **target_options
    ):
        paths = [tmp_path / name, tmp_path / "second.csv"][: len(contents)]
        for path, content in zip(paths, contents, strict=True):
            if content is not None:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        path_strings = list(map(str, paths))
        return read_study(
            path_strings, split=split, outcome=outcome, target=Target(**target_options)
        )

    return write_and_read_study


def assert_matches_canonical_csv(study):
    assert study.columns["patient_id"].tolist() == ["007", "7", "12", "12", "31"]
    assert study.outcome.tolist() == ["case", "control", "case", "case", "control"]
    assert study.features.names == ("age", "crp")
    np.testing.assert_array_equal(study.features.values[:, 1], [1.5, 2.25, np.nan, 0.5, 3.5])
    assert get_leaked_rows(
        get_single_measurement(run_data_checks(study, Target()), "shared-identifier")
    ) == [3]


@pytest.mark.parametrize(
    "text",
    [
        CANONICAL_CSV,
        CANONICAL_CSV.replace(",", "\t"),
        CANONICAL_CSV.replace(",", ";"),
        CANONICAL_CSV.replace(",", ";").replace(".", ","),
        "sep=;\n" + CANONICAL_CSV.replace(",", ";"),
        "\ufeff" + CANONICAL_CSV.replace("\n", "\r\n"),
        "\n,,,,\n" + CANONICAL_CSV.replace("\n", "\n\n,,,,\n"),
        CANONICAL_CSV.replace(",", " , "),
        CANONICAL_CSV.replace("55,,", "55,#DIV/0!,"),
        CANONICAL_CSV.replace("\n", ",\n"),
        CANONICAL_CSV.replace("train", "Train", 1).replace("case,test", "Case ,TEST "),
        "\n".join(f'"{number or ""}",{line}' for number, line in enumerate(LINES)),
        "\n".join([LINES[0], *(f"{number},{line}" for number, line in enumerate(LINES[1:], 1))]),
    ],
)
def test_csv_dialects_parse_to_same_study(read, text):
    assert_matches_canonical_csv(read(text))


def test_unassigned_row_retains_index_with_missing_features(read):
    study = read(CANONICAL_CSV + "total,289,mg/l,5,\n")
    assert study.size == 6 and np.isnan(study.features.values[5]).all()
    assert study.features.values[0].tolist() == [61, 1.5]


@pytest.mark.parametrize("pattern", ["{}-Jan-2024", "<{}.5", "{}/01/2024"])
def test_formatted_numbers_and_dates_are_not_identifiers(read, pattern):
    rows = [f"{pattern.format(day)},{('train', 'test')[day % 2]}" for day in range(1, 20)]
    assert read("\n".join(["seen,set", *rows]), outcome=None).columns == {}


def test_gzip_csv_is_read(read):
    assert_matches_canonical_csv(read(gzip.compress(CANONICAL_CSV.encode()), name="sheet.csv.gz"))


@pytest.mark.parametrize(
    ("name", "package", "write"),
    [("sheet.xlsx", "openpyxl", "to_excel"), ("sheet.parquet", "pyarrow", "to_parquet")],
)
def test_excel_and_parquet_are_read(read, name, package, write):
    pytest.importorskip(package)
    content = io.BytesIO()
    getattr(pd.read_csv(io.StringIO(CANONICAL_CSV), dtype={"patient_id": str}), write)(content)
    assert_matches_canonical_csv(read(content.getvalue(), name=name))
    with pytest.raises(SheetError, match="damaged"):
        read(content.getvalue()[:200], name=name)


def test_missing_reader_error_names_package(read, monkeypatch):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as workbook:
        workbook.writestr("xl/workbook.xml", "")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(SheetError, match="pip install openpyxl"):
        read(content.getvalue(), name="sheet.xlsx")


def test_two_tables_are_aligned_by_column_name(read):
    train, test = "donor,age,status\n1,50,a\n2,60,b\n3,70,a\n", "age;donor\n61;2.0\n80;\n"
    study = read(train, test, split=None)
    assert [fold.held_out.tolist() for fold in study.folds] == [[False] * 3 + [True] * 2]
    assert study.features.values[:, 0].tolist() == [50, 60, 70, 61, 80]
    assert get_leaked_rows(
        get_single_measurement(run_data_checks(study, Target()), "shared-identifier")
    ) == [3]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (CANONICAL_CSV, {"split": "Sets"}, "sheet.csv has no column `Sets`: did you mean `set`"),
        (CANONICAL_CSV, {"group": "patient"}, "did you mean `patient_id`"),
        (CANONICAL_CSV, {"split": None}, "--split"),
        ("Cohort 2\n" + CANONICAL_CSV, {}, "title"),
        ("Cohort 2, final,,,\n\n" + CANONICAL_CSV, {}, "title"),
        (CANONICAL_CSV.replace("crp", "set"), {}, "2 columns called `set`"),
        (CANONICAL_CSV + "1,2,3,4,5,6,7\n", {}, "line 7 has 7 cells"),
        (CANONICAL_CSV.replace("train", "trian", 1), {}, "its label in data row 1"),
        (
            CANONICAL_CSV.replace("train", "A").replace("test", "B"),
            {},
            "use train, validation and test",
        ),
        (CANONICAL_CSV.replace("test", "train"), {}, "at least two parts"),
        (CANONICAL_CSV.encode("utf-16"), {}, "UTF-8"),
        (LINES[0], {}, "no rows"),
        ("", {}, "no rows"),
        (None, {}, "no such file"),
    ],
)
def test_sheet_error_names_cause(read, tmp_path, content, options, cause):
    with pytest.raises(SheetError, match=cause) as error_info:
        read(content, **options)
    assert not any(text in str(error_info.value) for text in (str(tmp_path), "007", "\n"))


@pytest.mark.parametrize(
    ("column", "labels", "folds"),
    [
        ("set", "Training,hold-out,,excluded", ["TH.."]),
        ("set", "test,val,train", [".HT", "HTT"]),
        ("set", "discovery,external validation,dev", ["T.H", "THT"]),
        ("is_train", "TRUE,FALSE,FALSE", ["THH"]),
        ("isTest", "1,1,0", ["HHT"]),
        ("train_test", "0,1,1", ["HTT"]),
        ("fold", "0,1,1", ["HTT", "THH"]),
        ("set", "Fold1,fold2,test", ["HT.", "TH.", "TTH"]),
        ("set", "-1,0,0", ["THH"]),
        ("set", "A,B,C", ["HTT", "THT", "TTH"]),
    ],
)
def test_split_labels_are_parsed_into_folds(column, labels, folds):
    parsed_folds = build_folds(np.array(labels.split(","), object), column)
    assert ["".join(np.where(t, "T", np.where(h, "H", "."))) for t, h in parsed_folds] == folds
