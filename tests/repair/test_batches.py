"""Tests that non-conflicting repairs share a verification scan and are each verified."""

from pathlib import Path
from textwrap import indent

import pytest

import leakaudit
from leakaudit.repair import with_snippets
from leakaudit.repair.conflicts import AccessSet
from leakaudit.repair.fixes import holdouts
from leakaudit.repair.versions import VersionScanner
from tests.repair.support import build_script, compute_score, repair_source, scan_and_plan
from tests.support import build_notebook

SCALE = "Z{n} = StandardScaler().fit_transform(X)\n"
SPLIT = "a{n}, b{n}, c{n}, d{n} = train_test_split(Z{n}, y, random_state={seed})\n"
SCORE = "score.append(log_loss(d{n}, model.fit(a{n}, c{n}).predict_proba(b{n})))\nprint(score)\n"
HOLDOUT = SCALE + SPLIT + SCORE
FOLDS = SCALE + "print(cross_val_score(model, Z{n}, y))\n"
LOOP = """\
for train, test in KFold(4).split(X):
    print(model.fit(Z{n}[train], y[train]).score(Z{n}[test], y[test]))
"""
REFIT = """\
scaler = StandardScaler()
a{n} = scaler.fit_transform(a{n})
b{n} = scaler.fit_transform(b{n})
"""
START = "score, scaler = [], StandardScaler()\n"


def format_sections(section, count):
    return [section.format(n=n, seed=n) for n in range(count)]


def build_repeated_script(section, count):
    return build_script(START, *format_sections(section, count))


@pytest.fixture
def scans(monkeypatch):
    """Return the list of documents that `VersionScanner` scans during the test."""
    documents, scan = [], VersionScanner.scan_document
    monkeypatch.setattr(
        VersionScanner,
        "scan_document",
        lambda self, document: documents.append(document) or scan(self, document),
    )
    return documents


def repair_without_batching(code):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AccessSet, "has_conflict", lambda *_: True)
        return repair_source(code)


SECTIONS = {
    "own names": (HOLDOUT, 2),
    "the same names": (HOLDOUT.replace("{n}", ""), 2),
    "one scaler": (HOLDOUT.replace("StandardScaler()", "scaler"), 2),
    "two steps": (
        SCALE + "Z{n} = SelectKBest(k=3).fit_transform(Z{n}, y)\n" + SPLIT + SCORE,
        2,
    ),
    "functions": ("def f{n}():\n" + indent(HOLDOUT, "    ") + "f{n}()\n", 2),
    "loops": (SCALE + LOOP, 2),
    "refits": (SPLIT.replace("Z{n}", "X") + REFIT + SCORE, 2),
    "an import first": (FOLDS, 3),
}


@pytest.mark.parametrize(("section", "expected"), SECTIONS.values(), ids=SECTIONS)
@pytest.mark.parametrize("count", [3, 12])
def test_scan_count_is_independent_of_leak_count(scans, section, expected, count):
    code = repair_source(build_repeated_script(section, count))
    assert len(scans) == expected
    Path("a.py").write_text(code)
    assert not leakaudit.scan("a.py").leaks()


@pytest.mark.parametrize("section", [each for each, _ in SECTIONS.values()], ids=SECTIONS)
def test_batch_output_equals_sequential_output(section):
    assert repair_source(build_repeated_script(section, 3)) == repair_without_batching(
        build_repeated_script(section, 3)
    )


def test_batch_score_equals_leak_free_score():
    leak_free = (
        "from sklearn.pipeline import make_pipeline\nmodel = make_pipeline(MinMaxScaler(), model)\n"
    )
    expected = compute_score(
        build_script(START, leak_free, *format_sections(SPLIT.replace("Z{n}", "X") + SCORE, 4))
    )
    leaky = build_repeated_script(HOLDOUT.replace("StandardScaler", "MinMaxScaler"), 4)
    assert compute_score(repair_source(leaky)) == pytest.approx(expected)


def test_batch_spans_notebook_cells(project, scans):
    project({"a.ipynb": build_notebook(build_script(START), *format_sections(HOLDOUT, 6))})
    (file,) = scan_and_plan("a.ipynb")[0].changed_files
    assert (len(file.result.repairs), len(scans)) == (6, 2)


def test_batch_includes_steps_that_precede_all_splits(scans):
    repair_source(
        build_script(START, *format_sections(SCALE, 6), *format_sections(SPLIT + SCORE, 6))
    )
    assert len(scans) == 2


def test_declined_leak_requires_no_scan(project, scans):
    project({"a.py": build_repeated_script(HOLDOUT, 6) + "print(Z1.max(), Z4.max())\n"})
    (file,) = scan_and_plan()[0].changed_files
    assert (len(file.result.repairs), len(file.result.reasons), len(scans)) == (4, 2, 2)


def inject_faulty_statement(monkeypatch, table, statement):
    """Append `statement` to the patch for `table`, as a fault that only a scan detects."""
    build_patch = holdouts._build_holdout_patch

    def build_faulty_patch(context, holdout, node):
        patch = build_patch(context, holdout, node)
        if node.value == table:
            patch.insert_after_statement(holdout.statement, [statement])
        return patch

    monkeypatch.setattr(holdouts, "_build_holdout_patch", build_faulty_patch)


FAULTS = {
    "a new leak": ("b5 = MinMaxScaler().fit_transform(b5)", "a leak would be left"),
    "an undefined name": ("print(nowhere)", "`nowhere` undefined"),
    "a syntax error": ("b5 = = 1", "would not parse"),
}


@pytest.mark.parametrize(("faulty_statement", "reason"), FAULTS.values(), ids=FAULTS)
def test_bisection_isolates_patch_that_fails_verification(
    project, monkeypatch, scans, faulty_statement, reason
):
    inject_faulty_statement(monkeypatch, "Z5", faulty_statement)
    project({"a.py": build_repeated_script(HOLDOUT.replace(", random_state={seed}", ""), 32)})
    (file,) = scan_and_plan()[0].changed_files
    (actual_reason,) = file.result.reasons.values()
    assert reason in actual_reason
    assert len(file.result.repairs) == 31
    assert faulty_statement not in file.new_content.decode()
    assert SCALE.format(n=5) in file.new_content.decode()
    # The original, the whole batch, two halves at each of five depths, and a final retry.
    assert len(scans) == 1 + 1 + 2 * 5 + 1


def test_batch_rejects_patch_that_does_not_resolve_leak(project, monkeypatch):
    build_patch = holdouts._build_holdout_patch

    def build_noop_patch(context, holdout, node):
        if node.value != "Z1":
            return build_patch(context, holdout, node)
        patch = holdouts.SourcePatch(context.code, "")
        patch.insert_after_statement(holdout.statement, ["pass"])
        return patch

    monkeypatch.setattr(holdouts, "_build_holdout_patch", build_noop_patch)
    project({"a.py": build_repeated_script(HOLDOUT.replace(", random_state={seed}", ""), 4)})
    (file,) = scan_and_plan()[0].changed_files
    assert (len(file.result.repairs), len(file.result.reasons)) == (3, 1)
    assert b"pass\n" not in file.new_content


def test_batch_rejects_offsetting_regressions(project, monkeypatch):
    """Verify that a removed score is detected although another patch adds a score."""
    scored = "print(model.fit(a{n}, c{n}).score(b{n}, d{n}))\n"
    build_patch = holdouts._build_holdout_patch

    def build_faulty_patch(context, holdout, node):
        patch = build_patch(context, holdout, node)
        if node.value == "Z0":
            patch.remove_statement(context.code.statements[holdout.statement.index + 1])
        else:
            patch.insert_after_statement(holdout.statement, [scored.format(n=1)])
        return patch

    monkeypatch.setattr(holdouts, "_build_holdout_patch", build_faulty_patch)
    project(
        {
            "a.py": build_repeated_script(
                SCALE + SPLIT.replace(", random_state={seed}", "") + scored, 2
            )
        }
    )
    (file,) = scan_and_plan()[0].changed_files
    assert scored.format(n=0) in file.new_content.decode()


def test_steps_before_same_split_share_training_indices():
    code = build_script(
        START,
        """
        left = StandardScaler().fit_transform(X)
        right = MinMaxScaler().fit_transform(X)
        Z = left + right
        """,
        (SPLIT + SCORE).format(n="", seed=0),
    )
    assert repair_source(code) == repair_without_batching(code)
    assert repair_source(code).count("train_rows = ") == 1


def test_dependent_repair_is_deferred_to_next_batch(scans):
    second_refit = REFIT.replace("scaler", "ranges").replace("Standard", "MinMax")
    repair_source(
        build_repeated_script(SPLIT.replace("Z{n}", "X") + REFIT + second_refit + SCORE, 1)
    )
    assert [each.cells[0].text.count(".transform(") for each in scans] == [0, 1, 2]


def test_snippet_contains_only_its_repair_and_line_number(project, scans):
    code = build_repeated_script(HOLDOUT, 20)
    project({"a.py": code})
    leaks = with_snippets(leakaudit.scan("a.py")).leaks()
    assert len(scans) == 2
    for n, leak in enumerate(leaks[:8]):
        head, first, *rest = leak.snippet.splitlines()
        assert (head, first) == (f"@@ line {leak.location.line} @@", f"-{SCALE.format(n=n)}"[:-1])
        assert len(rest) == 5
