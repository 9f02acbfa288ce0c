import pytest

from leakaudit.records import Location
from leakaudit.redaction.allowlist import Allowlist
from leakaudit.redaction.excerpts import ExcerptBuilder
from leakaudit.source import decode_document
from tests.support import build_location

ALLOWLIST = Allowlist(frozenset(["age", "roc_auc", "12345", "cg00000029"]), frozenset(["x.csv"]))


def quote_location(text, location, allowlist=ALLOWLIST):
    [cell] = decode_document("a.py", text.encode(), notebook=False).cells
    return ExcerptBuilder(cell, allowlist).build_excerpt(location)


def get_excerpt_text(text, line=1, **options):
    return quote_location(text, build_location(line), **options)[0].text


# Text between « and » must be masked.
MASKED = [
    "df[(df.patient_id != «104») & (df.age != 65)].drop(index=[«7», «77»], axis=0).head(5)",
    'df[~df["«subject»"].isin([«1», «12»])].sample(20)',
    'expr[["«smith»", "age"]]',
    "f('«smith»' \"«jones»\", b'«smith»', rb'«smith»', u'''«smith»''')",
    'f("«smith # jones»", "«o\'neil»", "«a\\"b»")',
    "f(«1041», «7_700_111», «0x4970c27», «77001111.0», «7.7001111e7», -«72.35»)",
    'é = "«é»"; df.drop("«smith»")',
    'f(f"«smith »{a}«{{jones}}»{b:.3f}{c:«smith»}")',
    'f(t"«smith»{names["«jones»"]!r}", f"{f"«smith»{«1041»}"}")',
    "counts.«GSM1234567» + counts.cg00000029",
    'read_csv("«/home/me/My Drive»/x.csv").mean()',
    'read_csv("«smith»/x.csv", "«smith.csv»")',
    'read_csv(f"«/home/me/»{run}«/raw»/x.csv")',
    "%time df.drop('«smith»')",
    r"""get_ipython().run_cell_magic('«time»', '', 'f("«a»", \'age\')\n!«c d»\ng(\'«b»\')')""",
    "get_ipython().run_cell_magic('«bash»', '', '«grep smith»')",
    "%run «/home/me/prep.py»",
    "names = !«grep smith x.csv»",
    'print "«smith»", «1041»',
    'df.drop("«smith»", errors="«ignore»") +',
    'df.drop(«"smith, jones)»',
]

UNMASKED = [
    'cross_val_score(m, X[["age"]], y, scoring="roc_auc", random_state=12_345)',
    "f(0.25, 0.0001, 1e-05, 255.0, 999, 10_000)",
    'read_csv("x.csv", sep="\\t", decimal=",", na_values="")',
    "sample1 = a /b/ c",
]


@pytest.mark.parametrize("marked", MASKED)
def test_private_literals_are_masked_unless_data_is_included(marked):
    text = marked.replace("«", "").replace("»", "")
    first, *rest = marked.split("«")
    assert get_excerpt_text(text) == "…".join(
        [first, *(fragment.partition("»")[2] for fragment in rest)]
    )
    assert get_excerpt_text(text, allowlist=None) == text


@pytest.mark.parametrize("text", UNMASKED)
def test_allowlisted_literals_are_not_masked(text):
    assert get_excerpt_text(text) == text


def test_comments_are_removed():
    text = "x = f(  # smith\n    # jones\n    a,\n)  # brown"
    excerpt = quote_location(text, Location("a.py", None, 1, 5, 4, 2))
    assert [(line.text, line.end) for line in excerpt] == [("x = f(", 6), ("    a,", 6)]


@pytest.mark.parametrize("prefix", ["", "f", "t", "rb"])
def test_multiline_string_is_masked_on_every_line(prefix):
    text = f'f({prefix}"""smith\n  jones # 1\nbrown""", a)'
    excerpt = quote_location(text, Location("a.py", None, 1, 1, 3, 13))
    assert [line.text for line in excerpt] == [f'f({prefix}"""…', "  …", '…""", a)']


def test_lines_after_tokenizer_error_are_masked():
    assert get_excerpt_text('a = """smith\nb = jones', line=2) == "…"


def test_literal_is_masked_in_multiline_statement():
    assert get_excerpt_text('df = df.drop([\n    "smith",\n]).mean()', line=2) == '    "…",'


def test_highlight_offsets_account_for_masks_and_tabs():
    text = 'if a:\n\tz = df.drop("smith").mean() + 1'
    [excerpt] = quote_location(text, build_location(2, column=6, end_column=29))
    assert excerpt.text == '    z = df.drop("…").mean() + 1'
    assert excerpt.text[excerpt.start : excerpt.end] == 'df.drop("…").mean()'


def test_long_line_is_truncated_around_highlight():
    before = "x = [" + "1, " * 5000
    [excerpt] = quote_location(
        before + "f(X)" + ", 1" * 5000 + "]", build_location(1, len(before) + 1, len(before) + 5)
    )
    assert len(excerpt.text) == 160
    assert excerpt.text[0] == excerpt.text[-1] == "…"
    assert excerpt.text[excerpt.start : excerpt.end] == "f(X)"


def test_closing_bracket_line_is_omitted():
    excerpt = quote_location("x = f(\n    1,\n)", Location("a.py", None, 1, 5, 3, 2))
    assert [line.line for line in excerpt] == [1, 2]


def test_long_span_is_truncated_to_first_lines():
    excerpt = quote_location("x = f(\n" + "    1,\n" * 9 + ")", Location("a.py", None, 1, 5, 11, 2))
    assert [line.text[line.start : line.end] for line in excerpt] == ["f(", "1,", "1,", "1,"]
