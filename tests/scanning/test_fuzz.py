"""Fuzz tests that corrupt scripts and notebooks never cause an internal error.

`tests/static/test_mutants.py` covers mutations that remain syntactically valid.
"""

import json
import random

import pytest

import leakaudit
from leakaudit.source.magics import mask_cell
from tests.static.idiom_cases import IDIOM_CASES
from tests.support import LEAKY, build_notebook

FRAGMENTS = (
    *"()[]{}'\"\\#:;,=%!?@*.\n\t\f\r\0é\u2028",
    *('"""', "f'{", "\\\n", "\n    ", "\n%time ", "\n%%time\n", "\n!ls ", "\n%run ", " = !ls"),
    *("\nprint ", "lambda: ", " if a else ", "\nget_ipython().magic('time ", "yield ", "\ndel "),
)
VALUES = (None, True, 7, 1.5, "", "code", "\ud800", [], [None], [["a"]], {}, {"a": 1})


def corrupt_text(text, rng):
    """Return `text` with one to three random insertions, deletions or duplications."""
    for _ in range(rng.randint(1, 3)):
        index, start = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        replacement = rng.choice([rng.choice(FRAGMENTS), "", text[start : start + 30]])
        text = text[:index] + replacement + text[index + rng.choice([0, 0, 1, 9]) :]
    return text


def corrupt_json(value, rng):
    if rng.random() < 0.06:
        return rng.choice(VALUES)
    if isinstance(value, dict):
        return {key: corrupt_json(item, rng) for key, item in value.items() if rng.random() > 0.03}
    return [corrupt_json(item, rng) for item in value] if isinstance(value, list) else value


def generate_corrupt_script(rng):
    return corrupt_text(rng.choice(IDIOM_CASES).code, rng)


def generate_corrupt_cells(rng):
    return build_notebook(
        *(corrupt_text(section, rng) for section in LEAKY.split("\n\n")[-2:]), LEAKY
    )


def generate_corrupt_notebook_structure(rng):
    content = json.loads(build_notebook([LEAKY[:99], LEAKY[99:]], "%time 1", counts=(2, 1)))
    content["cells"][1]["metadata"] = {"source": [], "input": "a"}
    return json.dumps(corrupt_json(content, rng))


def generate_corrupt_notebook_text(rng):
    return corrupt_text(build_notebook(LEAKY), rng)


@pytest.mark.parametrize(
    ("make", "suffix"),
    [
        (generate_corrupt_script, "py"),
        (generate_corrupt_cells, "ipynb"),
        (generate_corrupt_notebook_structure, "ipynb"),
        (generate_corrupt_notebook_text, "ipynb"),
    ],
)
def test_corrupt_input_causes_no_internal_error(project, make, suffix):
    rng = random.Random(0)
    project({f"f{number}.{suffix}": make(rng) for number in range(100)})
    report = leakaudit.scan()
    assert [file for file in report.files if "internal" in (file.reason or "")] == []
    assert json.loads(report.to_json())["findings"]


def test_mask_cell_preserves_line_count():
    rng = random.Random(0)
    for _ in range(2000):
        text = "".join(rng.choices([*FRAGMENTS, "a", " "], k=12))
        assert mask_cell(text).count("\n") == text.count("\n")
