import json

import pytest

from leakaudit.source import (
    Cell,
    UnreadableSourceError,
    UnsupportedLanguageError,
    decode_document,
    read_document,
)


def decode_notebook(**content):
    return decode_document("a.ipynb", json.dumps(content).encode(), notebook=True)


def build_code_cell(source, count=None):
    return {"cell_type": "code", "source": source, "execution_count": count}


@pytest.mark.parametrize(
    "data",
    [
        "é = 1\nb = 2\n".encode(),
        "é = 1\r\nb = 2\r\n".encode("utf-8-sig"),
        "é = 1\rb = 2\n".encode(),
    ],
)
def test_script_is_single_cell_with_normalized_newlines(data):
    text = "é = 1\nb = 2\n"
    assert decode_document("a.py", data, notebook=False).cells == (Cell(None, text, text),)


def test_encoding_declaration_is_applied():
    document = decode_document("a.py", b"# coding: latin-1\n\xe9 = 1", notebook=False)
    assert document.cells[0].text.endswith("é = 1")


def test_cell_numbers_include_markdown_cells():
    cells = [{"cell_type": "markdown", "source": "# Title"}, build_code_cell(["!ls\r\n", "x = 1"])]
    assert decode_notebook(cells=cells).cells == (Cell(2, "!ls\nx = 1", "\nx = 1"),)


def test_nbformat_3_is_supported():
    cells = [{"cell_type": "code", "input": ["x = 1"], "prompt_number": n} for n in (2, 1)]
    document = decode_notebook(worksheets=[{"cells": cells}])
    assert [cell.code for cell in document.cells] == ["x = 1", "x = 1"]
    assert document.out_of_order


@pytest.mark.parametrize(("counts", "expected"), [((1, None, 7), False), ((3, None, 2), True)])
def test_execution_counts_determine_out_of_order_flag(counts, expected):
    assert decode_notebook(cells=[build_code_cell("x", n) for n in counts]).out_of_order is expected


@pytest.mark.parametrize(
    "metadata",
    [
        {"kernelspec": {"language": "R"}},
        {"language_info": {"name": "R"}},
        {"kernelspec": {"name": "ir"}},
    ],
)
def test_non_python_kernel_is_rejected(metadata):
    with pytest.raises(UnsupportedLanguageError, match="language is R"):
        decode_notebook(cells=[build_code_cell("x <- 1")], metadata=metadata)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.py", b"\x89PNG\0", "binary"),
        ("a.py", "x = 1".encode("utf-16"), "UTF-16"),
        ("a.py", b"x = 1\n\n# \xe9", "save it as UTF-8"),
        ("a.py", b"# coding: hex\n", "cannot be decoded"),
        ("a.ipynb", b"", "empty"),
        ("a.ipynb", b'{"cells": [', "invalid JSON"),
        ("a.ipynb", b"[1]", "no valid list of cells"),
        ("a.ipynb", b'{"cells": [{"cell_type": "code", "source": [1]}]}', "no valid list"),
    ],
)
def test_invalid_content_error_names_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UnreadableSourceError, match=cause):
        read_document(str(tmp_path / name))


def test_missing_file_is_unreadable(tmp_path):
    with pytest.raises(UnreadableSourceError, match="no such file"):
        read_document(str(tmp_path / "a.py"))


def test_r_script_with_valid_python_syntax_is_rejected(tmp_path):
    (tmp_path / "fit.R").write_text("x <- scale(x)\n")
    with pytest.raises(UnsupportedLanguageError):
        read_document(str(tmp_path / "fit.R"))
