"""Tests of manual splits, whose held-out partition is inferred from variable names."""

import pytest

import leakaudit
from tests.static.idiom_cases import DATA, IMPORTS

SCORE = "print(SVC().fit(train[['x']], train.y).score(test[['x']], test.y))\n"


@pytest.mark.parametrize(
    ("leaky", "honest"),
    [
        ("train, test = df[:170], df[150:]", "train, test = df[:150], df[150:]"),
        (
            "n = int(0.8 * len(df)); train, test = df, df.iloc[np.arange(n, len(df))]",
            "n = int(0.8 * len(df)); train = df.iloc[np.arange(n)]; test = df.iloc[n:]",
        ),
        ("train, test = df, df[:50]", "train, test = df[50:], df[:50]"),
        (
            "train, test = df[df.year <= 2018], df[df.year >= 2018]",
            "train, test = df[df.year <= 2017], df[df.year >= 2018]",
        ),
        (
            "train, test = df.sample(frac=0.8), df.sample(frac=0.2)",
            "train = df.sample(frac=0.8); test = df[~df.id.isin(train.id)]",
        ),
        (
            "train = df.sample(frac=0.7).reset_index(drop=True); test = df.drop(train.index)",
            "train = df.sample(frac=0.7); test = df.drop(train.index).reset_index(drop=True)",
        ),
        (
            "train, test = df.iloc[np.random.choice(200, 150)], df.iloc[np.random.choice(200, 50)]",
            "test = df.sample(50); train = df.merge(test, indicator=True).query('_merge == 1')",
        ),
    ],
)
def test_overlapping_manual_partitions_yield_warning(project, leaky, honest):
    project(
        {"a.py": f"{IMPORTS}{DATA}{leaky}\n{SCORE}", "b.py": f"{IMPORTS}{DATA}{honest}\n{SCORE}"}
    )
    actual = [(f.location.path, f.rule, f.level) for f in leakaudit.scan(".").findings]
    assert actual == [("a.py", "train-test-overlap", "warning")]


def test_loaded_folds_are_recognized_by_variable_name(project):
    loop = (
        "for train_idx, test_idx in pickle.load(open('folds.pkl', 'rb')):\n"
        "    print(SVC().fit(X[train_idx], y[train_idx]).score(X[test_idx], y[test_idx]))\n"
    )
    project({"a.py": IMPORTS + DATA + loop, "b.py": f"{IMPORTS}{DATA}X -= X.mean(0)\n{loop}"})
    assert leakaudit.scan("a.py").findings == ()
    assert [each.rule for each in leakaudit.scan("b.py").findings] == ["global-scaling"]


def test_uncalled_training_function_is_analysed(project):
    code = """import torch
def train(model, first, second):
    best = 0
    for epoch in range(9):
        model.train()
        for inputs, labels in first:
            torch.nn.functional.mse_loss(model(inputs), labels).backward()
        model.eval()
        for inputs, labels in second:
            best = max(best, torch.nn.functional.mse_loss(model(inputs), labels).item())
    return best
"""
    project({"a.py": code})
    assert [each.rule for each in leakaudit.scan("a.py").leaks()] == ["validation-reuse"]


POOLED = "a, b, c, d = train_test_split(F, labels)\nprint(SVC().fit(a, c).score(b, d))\n"


@pytest.mark.parametrize(
    ("leaky", "honest"),
    [
        (
            "for subject in ['s1', 's2']:\n    rows.append(pd.read_csv(f'{subject}.csv'))\n"
            "F = pd.concat(rows); labels = F.pop('y')",
            "for subject in ['s1', 's2']:\n    rows.append(pd.read_csv(f'{subject}.csv').mean())\n"
            "F = pd.DataFrame(rows); labels = F.pop('y')",
        ),
        (
            "for patient in os.listdir():\n    for beat in np.load(patient):\n"
            "        rows.append(beat)\nF = np.array(rows); labels = y",
            "for patient in os.listdir():\n    for scan in os.listdir(patient):\n"
            "        if 'T1' in scan: rows.append(np.load(scan))\nF = np.array(rows); labels = y",
        ),
        (
            "for n, subj in enumerate(os.listdir()):\n    rows.append(np.load(subj))\n"
            "F = np.concatenate(rows); labels = y",
            "for n, subj in enumerate(os.listdir()):\n    rows.append(np.load(subj))\n"
            "F = np.vstack(rows); labels = y",
        ),
        (
            "for pid, own in df.groupby('pid'):\n    for i in range(0, len(own), 9):\n"
            "        rows.append(own.values[i : i + 9].mean(0))\nF = np.array(rows); labels = y",
            "for pid, own in df.groupby('pid'):\n"
            "    rows.append(own.values.mean(0))\nF = np.array(rows); labels = y",
        ),
        (
            "subjects = os.listdir()\nfor s in subjects:\n    rows.extend(np.load(s))\n"
            "F = np.array(rows); labels = y",
            "subjects = os.listdir()\nfor s in subjects:\n    rows.append(np.load(s))\n"
            "F = np.array(rows); labels = y",
        ),
        (
            "for record in os.listdir():\n    rows.extend(np.load(record))\n"
            "F = np.array(rows); labels = y",
            "for plate in os.listdir():\n    rows.extend(np.load(plate))\n"
            "F = np.array(rows); labels = y",
        ),
    ],
)
def test_rows_accumulated_per_person_yield_group_split(project, leaky, honest):
    grouped = POOLED.replace("train_test_split(F, labels)", "F[:80], F[80:], y[:80], y[80:]")
    codes = {"a.py": (leaky, POOLED), "b.py": (honest, POOLED), "c.py": (leaky, grouped)}
    project({name: f"{IMPORTS}{DATA}rows = []\n{a}\n{b}" for name, (a, b) in codes.items()})
    actual = [(f.location.path, f.rule, f.level) for f in leakaudit.scan(".").leaks()]
    assert actual == [("a.py", "group-split", "warning")]


@pytest.mark.parametrize(("parameter", "level"), [("X_test", "note"), ("others", "error")])
def test_uncalled_search_level_depends_on_test_set_parameter(project, parameter, level):
    code = f"""
def search(features, outcome):
    return GridSearchCV(SVC(), {{"C": [1, 9]}}).fit(features, outcome).best_score_
def predict(model, {parameter}):
    return model.predict({parameter})
"""
    project({"a.py": IMPORTS + code})
    actual = [(each.rule, each.level) for each in leakaudit.scan("a.py").findings]
    assert actual == [("validation-reuse", level)]


@pytest.mark.parametrize(("name", "rules"), [("subject", []), ("setting", ["validation-reuse"])])
def test_maximum_over_subjects_is_not_model_selection(project, name, rules):
    code = f"""
from lab import load
scores = {{}}
for {name} in range(9):
    a, b, c, d = train_test_split(*load({name}), random_state=0)
    scores[{name}] = SVC().fit(a, c).score(b, d)
print(scores[max(scores, key=scores.get)])
"""
    project({"a.py": IMPORTS + code})
    assert [each.rule for each in leakaudit.scan("a.py").leaks()] == rules
