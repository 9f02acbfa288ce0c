"""Data files for generated analyses, and code that loads them as `X`, `y` and `groups`."""

from typing import NamedTuple

import numpy as np
import pandas as pd

SAMPLE_COUNT, GENE_COUNT = 60, 12


class Loader(NamedTuple):
    output_type: str
    """The type of `X`: `array`, `frame`, or `genes` (a data frame with one column per sample)."""
    code: str
    data_trait: str = ""
    """Either `gaps` (missing values), `clinic` (a categorical column) or empty."""
    study_design: str = "independent"


_COHORT = 'df = pd.read_csv("cohort.csv", index_col=0)\n'
_VISITS = 'df = pd.read_csv("visits.csv")\ndf["visit"] = df.groupby("patient_id").cumcount()\n'
_SERIES = 'df = pd.read_csv("cohort.csv")\n'
LOADERS = (
    Loader(
        "array",
        f"rng = np.random.default_rng(1)\nX = rng.normal(size=({SAMPLE_COUNT}, {GENE_COUNT}))\n"
        f"y = rng.permutation({SAMPLE_COUNT}) % 2",
    ),
    Loader(
        "array",
        f"X, y = make_classification({SAMPLE_COUNT}, {GENE_COUNT}, flip_y=0.3, random_state=0)",
    ),
    Loader("array", 'X = np.loadtxt("features.txt")\ny = np.loadtxt("labels.txt").astype(int)'),
    Loader("array", 'saved = np.load("study.npz")\nX, y = saved["counts"], saved["status"]'),
    Loader(
        "array",
        'df = pd.read_csv("gaps.csv", index_col=0)\n'
        "X, y = df.iloc[:, :-1].values, df.iloc[:, -1].values",
        "gaps",
    ),
    Loader(
        "array",
        _COHORT + 'X = df.drop(columns="relapse").to_numpy()\ny = df["relapse"].to_numpy()',
    ),
    Loader("frame", _COHORT + 'X, y = df.drop("relapse", axis=1), df.relapse'),
    Loader("frame", 'X = pd.read_csv("cohort.csv", index_col="sample")\ny = X.pop("relapse")'),
    Loader(
        "frame",
        'df = pd.read_csv("gaps.csv")\ngenes = [c for c in df.columns if c.startswith("g")]\n'
        'X, y = df[genes], df["relapse"]',
        "gaps",
    ),
    Loader(
        "frame",
        'df = pd.read_csv("clinics.csv", index_col=0)\n'
        'X, y = df.drop(columns=["relapse"]), df["relapse"]',
        "clinic",
    ),
    Loader(
        "genes",
        'expr = pd.read_csv("expression.tsv", sep="\\t", index_col=0)\n'
        'y = pd.read_csv("sheet.csv", index_col=0).loc[expr.columns, "relapse"]\n'
        "X = np.log2(expr + 1)",
    ),
    Loader(
        "genes",
        'X = pd.read_table("expression.tsv", index_col=0)\n'
        'sheet = pd.read_csv("sheet.csv", index_col="sample")\ny = sheet["relapse"]',
    ),
    Loader(
        "frame",
        _VISITS + 'X, y, groups = df.filter(regex="^g"), df["relapse"], df["patient_id"]',
        study_design="grouped",
    ),
    Loader(
        "array",
        _VISITS + 'X = df.drop(columns=["patient_id", "visit", "relapse"]).values\n'
        'y, groups = df["relapse"].values, df["patient_id"].values',
        study_design="grouped",
    ),
    Loader(
        "frame",
        _SERIES + 'X = df.drop(columns="sample").shift(1).iloc[1:]\ny = df["relapse"].iloc[1:]',
        study_design="series",
    ),
    Loader(
        "array",
        _SERIES + 'X = df.drop(columns="sample").shift(1).values[1:]\ny = df["relapse"].values[1:]',
        study_design="series",
    ),
)


def write_data(folder):
    """Write random data files to `directory`, with both classes in every block of five rows."""
    rng = np.random.default_rng(0)
    index = pd.Index([f"S{number:02}" for number in range(SAMPLE_COUNT)], name="sample")
    values = rng.lognormal(1, 0.4, (SAMPLE_COUNT, GENE_COUNT))
    table = pd.DataFrame(values, index, [f"g{number}" for number in range(GENE_COUNT)])
    y = np.concatenate([rng.permutation([0, 0, 0, 1, 1]) for _ in range(SAMPLE_COUNT // 5)])
    tables = {
        "cohort.csv": table,
        "gaps.csv": table.mask(rng.random(table.shape) < 0.05),
        "clinics.csv": table.assign(clinic=rng.permutation(SAMPLE_COUNT) % 4),
        "sheet.csv": table[[]],
    }
    for name, each in tables.items():
        each.assign(relapse=y).to_csv(folder / name)
    patients = [f"P{number // 3:02}" for number in range(SAMPLE_COUNT)]
    table.assign(patient_id=patients, relapse=y).to_csv(folder / "visits.csv", index=False)
    table.T.to_csv(folder / "expression.tsv", sep="\t")
    np.savetxt(folder / "features.txt", values)
    np.savetxt(folder / "labels.txt", y)
    np.savez(folder / "study.npz", counts=values, status=y)
