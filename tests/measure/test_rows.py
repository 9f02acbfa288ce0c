"""Tests of measuring overlap, resampling, group and predictor leaks."""

import pytest

from leakaudit.records import Target
from tests.measure.analyses import (
    HOLD_OUT,
    OUTCOME_DERIVED_PREDICTOR,
    PATIENTS,
    compute_reference_score,
)

CV = "honest = cross_val_score(model, X, y, cv=cv).mean()\nprint(honest)\n"


def test_overlap_is_measured_without_held_out_training_rows(run_measured):
    code = """
A, B, a, b = train_test_split(X, y, random_state=0)
honest = KNeighborsClassifier(1).fit({}).score(B, b)
print(honest)
"""
    assert run_measured(code.format("X, y")).impact[1:3] == (
        1,
        compute_reference_score(code.format("A, a")),
    )


IMBALANCED_OUTCOME = """
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
y, model, smote = (np.arange(60) < 15) * 1, KNeighborsClassifier(3), SMOTE(random_state=0)
"""
SMOTE = "X, y = smote.fit_resample(X, y)\n"


def test_unshuffled_folds_match_resampling_pipeline(run_measured):
    pytest.importorskip("imblearn")
    score = "honest = cross_val_score(model, X, y, cv=3, scoring='roc_auc').mean()\nprint(honest)\n"
    result = run_measured(IMBALANCED_OUTCOME + SMOTE + score).impact
    assert result.honest == compute_reference_score(
        IMBALANCED_OUTCOME + "model = make_pipeline(smote, model)\n" + score
    )
    assert (result.spread, result.method.endswith("cut again")) == (None, True)


def test_shuffled_split_retains_original_rows(run_measured):
    pytest.importorskip("imblearn")
    leaky = """
A, B, a, b = train_test_split(X, y, random_state=0)
print(roc_auc_score(b, model.fit(A, a).predict_proba(B)[:, 1]))
"""
    corrected = """
tr, te = (side[side < 60] for side in train_test_split(np.arange(90), random_state=0))
p = make_pipeline(smote, model).fit(X[tr], y[tr]).predict_proba(X[te])
honest = roc_auc_score(y[te], p[:, 1])
"""
    assert run_measured(
        IMBALANCED_OUTCOME + SMOTE + leaky
    ).impact.honest == compute_reference_score(IMBALANCED_OUTCOME + corrected)


def test_manual_duplicates_are_assigned_with_source_rows(run_measured):
    copies = "X, y = np.concatenate([X, X]), np.concatenate([y, y])\n"
    corrected = """
tr, te = train_test_split(np.arange(120), random_state=0)
tr, te = tr[np.isin(tr % 60, tr)] % 60, te[te < 60]
honest = model.fit(X[tr], y[tr]).score(X[te], y[te])
"""
    assert run_measured(copies + HOLD_OUT).impact.honest == compute_reference_score(corrected)


def test_splitter_is_replaced_by_grouped_splitter(run_measured):
    result = run_measured(PATIENTS + "cv = KFold(3, shuffle=True, random_state=0)\n" + CV).impact
    grouped = "honest = cross_val_score(model, X, y, cv=GroupKFold(3), groups=person).mean()"
    assert (result.honest, result.spread) == (compute_reference_score(PATIENTS + grouped), None)


def test_manual_split_drops_training_rows_of_held_out_groups(run_measured):
    code = """
test = df.sample(12, random_state=0)
train = df.drop(test.index)
{}
honest = model.fit(train[X.columns], train["ill"]).score(test[X.columns], test["ill"])
print(honest)
"""
    purge = "train = train[~train.patient_id.isin(test.patient_id)]"
    leak = run_measured(PATIENTS + code.format("")).report.leaks()[0]
    assert leak.impact.honest == compute_reference_score(PATIENTS + code.format(purge))


def test_group_and_preprocessing_leaks_are_corrected_jointly(run_measured):
    score = "honest = cross_val_score(model, X, y, cv=cv, groups=person).mean()\nprint(honest)\n"
    leaky = "cv, X = KFold(2, shuffle=True, random_state=0), SelectKBest(k=2).fit_transform(X, y)\n"
    corrected = "cv, model = GroupKFold(2), make_pipeline(SelectKBest(k=2), model)\n"
    report = run_measured(PATIENTS + leaky + CV).report
    assert report.impact.honest == compute_reference_score(PATIENTS + corrected + score)


MODELS = {
    "a frame": "",
    "an array": "X = X.to_numpy()\n",
    "picked by name": "picker = make_column_transformer(('passthrough', list(X)))\n"
    "model = make_pipeline(picker, model)\n",
}


@pytest.mark.parametrize("form", MODELS.values(), ids=MODELS)
def test_leaking_predictor_is_dropped(run_measured, form):
    result = run_measured(OUTCOME_DERIVED_PREDICTOR + form + CV).impact
    assert result.honest == compute_reference_score(
        OUTCOME_DERIVED_PREDICTOR + "X = X[['age', 'crp']]\n" + CV
    )
    assert result.method == "the model was trained without `billed`"


def test_unavailable_predictor_is_dropped(run_measured):
    data = "X = pd.DataFrame({'age': X[:, 0], 'late': X[:, 1] + 2 * y})\n"
    result = run_measured(data + CV, target=Target(unavailable=("late",))).impact
    assert result.honest == compute_reference_score(data + "X = X[['age']]\n" + CV)


def test_dummies_of_unavailable_predictor_are_dropped(run_measured):
    data = "df = pd.DataFrame({'age': X[:, 0], 'late': np.where(X[:, 1] + y > 0.5, 'a', 'b')})\n"
    result = run_measured(
        data + "X = pd.get_dummies(df)\n" + CV, target=Target(unavailable=("late",))
    )
    assert result.impact.honest == compute_reference_score(data + "X = df[['age']]\n" + CV)


IDENTIFIERS = {
    "TCGA barcode": "f'TCGA-A2-A{p:03d}-01{\"ABC\"[i % 3]}-11R'",
    "prefix": "f'patient{p:02d}_rep{i % 3}'",
    "spelling": "('PT-{:02d}', 'pt{:02d}', 'PT_{:02d}')[i % 3].format(p)",
}


@pytest.mark.parametrize("identifier", IDENTIFIERS.values(), ids=IDENTIFIERS)
def test_folds_are_grouped_by_inferred_person_id(run_measured, identifier):
    table = f"ids = [{identifier} for i, p in enumerate(person)]\n"
    table += "df = df.drop(columns='patient_id').assign(barcode=ids)\n"
    table += "X, y, cv = df.filter(like='x'), df['ill'], KFold(3, shuffle=True, random_state=0)\n"
    result = run_measured(PATIENTS + table + CV, target=Target(group="barcode")).impact
    grouped = "honest = cross_val_score(model, X, y, cv=GroupKFold(3), groups=person).mean()"
    assert result.honest == compute_reference_score(PATIENTS + grouped)
