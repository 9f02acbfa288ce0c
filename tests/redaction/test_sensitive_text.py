import pytest

from leakaudit.redaction.sensitive_text import (
    mask_identifiers,
    mask_path,
    mask_quotations,
    mask_sensitive_text,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/me/cohort/x.csv.gz", "…/x.csv.gz"),
        ("/data/…/x.csv", "…/x.csv"),
        ("~/cohort/x.csv", "…/x.csv"),
        ("/home/me", "…"),
        ("/Users/Jo Doe", "…"),
        ("/content/my cohort.csv", "…/my cohort.csv"),
        ("/home/me/lab.toml: no such file", "…/lab.toml: no such file"),
        ("C:/Users/me/x.csv", "…/x.csv"),
        ("C:\\\\Users\\\\o'neil\\\\x.csv", "…\\x.csv"),
        ("\\\\server\\share\\x.csv", "…\\x.csv"),
        ("sqlite:////home/me/x.db", "sqlite://…/x.db"),
        ("cluster:/home/me/x.csv", "cluster:…/x.csv"),
        ("see `/home/me/notes.md` for why", "see `…/notes.md` for why"),
        ("https://example.org/x.csv?token=abc&v=2", "https://example.org/x.csv?token=…&v=2"),
        ("slides/TCGA-A1-A0SB.csv", "slides/….csv"),
        ("sub-01/scan.nii", "…/scan.nii"),
    ],
)
def test_sensitive_substrings_are_masked(text, expected):
    assert mask_sensitive_text(text) == expected


@pytest.mark.parametrize(
    "text",
    ["../data/x.csv", "./x.csv", "…/raw/x.csv", "train/test, a +/- b", "cell 3: invalid syntax"],
)
def test_non_sensitive_text_is_unchanged(text):
    assert mask_sensitive_text(text) == text


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("cohort.csv", "cohort.csv"),
        ("smith/GSE132903_matrix.txt.gz", "…/GSE132903_matrix.txt.gz"),
        ("C:\\smith\\labs_77001111.xlsx", "…/labs_….xlsx"),
        ("TCGA-A1-A0SB.svs", "….svs"),
        ("https://me:hunter@example.org/x.csv?sig=a/b.csv", "…/x.csv"),
        ("postgresql://me:hunter@example.org", "…"),
        ("/home/j.doe", "…"),
        ("exec labs 'smith', x.csv", "…"),
    ],
)
def test_mask_path_retains_only_the_base_name_of_a_data_file(path, expected):
    assert mask_path(path) == expected


def test_mask_identifiers_retains_prose():
    reason = "agreed in 2024 for MRN: 1041, 485 777 3456, born 1961-04-12, and x77001111"
    assert mask_identifiers(reason) == "agreed in 2024 for …, …, born …, and …"


def test_mask_quotations_retains_syntax():
    message = "can't read 'smith' or \"o'neil\": expected 'else' or ':'"
    assert mask_quotations(message) == "can't read '…' or \"…\": expected 'else' or ':'"
