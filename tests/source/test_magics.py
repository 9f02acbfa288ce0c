import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakaudit.source.magics import mask_cell, mask_lines

MASKED = {
    "!pip install x\nimport a": "\nimport a",
    "%matplotlib inline\nx = 1\n": "\nx = 1\n",
    " !ls\nx = 1": "\nx = 1",
    "!wget a \\\n  b \\\n  c\nx = 1": "\n\n\nx = 1",
    "!echo it's (open\n%ls\nx = 1": "\n\nx = 1",
    "if a:  # why\n    !ls\n    %cd ..\nx = 1": "if a:  # why\n    pass\n\nx = 1",
    "if a: b\n!ls": "if a: b\n",
    "files = !ls\na, b = %sx ls": "files = None\na, b = None",
    "df.head?\n??np.mean\nnp.mean??": "\n\n",
    "pip install x\ncd ..\nls -l\ncd /content\ncd ~": "\n\n\n\n",
    "%time m.fit(X)": "0;    m.fit(X)",
    "%time m.fit(X,\n  y)": "0;    m.fit(X,\n  y)",
    "%timeit -n 10 -r3 -q f()": "0;                   f()",
    "%time for a in b: f(a)": "for       a in b: f(a)",
    "d['a'] = !ls": "d['a'] = None",
    "p = %time f(X)": "p =       f(X)",
    "for a in b:\n    %time f(a)": "for a in b:\n    0;    f(a)",
    "%time\n%time !ls\n%time # now": "\n\n",
    "%%time\nx = 1": "\nx = 1",
    "%%capture out\n!ls\nx = 1": "\n\nx = 1",
    "%%bash\nls (\necho": "\n\n",
    "# setup\n%%writefile a.py\nx = 1": "\n__run_process__()\n",
    "%%writefile notes.txt\nx": "\n",
    "!cd . && python -u a.py --seed 1": '__run_process__("python -u a.py")',
    "!python -m pip install a": "",
    "%%bash\n# python old.py\npython3 -m study.fit": '__run_process__("python3 -m study.fit")\n\n',
    "%run -i prep.py --fast": '__run__("prep.py")',
    "%run './my prep.ipynb'": '__run__("./my prep.ipynb")',
    "    x = 1\n    if x:\n        y = 2\n    else:\n        y = 3": (
        "0;  x = 1\nif     x:\n        y = 2\nelse    :\n        y = 3"
    ),
    " x = f(1)\nfor a in b:\n g(a)": "x  = f(1)\nfor a in b:\n g(a)",
    'print "a", b\nif a: print b; print"c"': 'None, "a", b\nif a: None, b; None,"c"',
    "print >>log, a": "None,   log, a",
    "In [1]: x = f(1,\n   ...:   2)": "0;      x = f(1,\n          2)",
    ">>> if a:\n...     f(a)\n...\n>>> g()": "if     a:\n    0;  f(a)\n   \n0;  g()",
    "In [1]: %%bash\n   ...: ls (": "\n",
    "%%capture\n%%bash\nls (": "\n\n",
    "%%timeit -n1 x = 1\nf(x)": "0;           x = 1\nf(x)",
    "%%timeit -n 1 -r 2\nf(x)": "\nf(x)",
    "%time f(x) --no-raise-error": "0;    f(x)                 ",
    "%time %run -t -N 5 a.py": '__run__("a.py")',
    "%run -m study.prep -n 3": '__run__("study/prep.py")',
    "%%R -i X,n=m -o Z --output=k\nZ <- X[1:n,]": 'Z = k = __run__(X, m, language="R")\n',
    "%%R -i X\nplot(X)": '__run_process__(language="R")\n',
    "Z = %R -i X scale(X)": 'Z = __run__(X, language="R")',
    "if a:\n    %Rpull Z": 'if a:\n    Z = __run__(language="R")',
}

PLAIN_PYTHON = [
    "x = (a\n     % b\n     != c)",
    "x = a \\\n  % b",
    's = """\n!not shell\n%d print x\nwhy?\n"""',
    "time = 3\ntime -= 1\ncat = [1]\nrun (1)\nls if a else b\ntime / 2",
    "x = 1  # really?",
    "print (a)\nprint if a else b\nf(print)\nblueprint [0]",
    "print('n = %s' % n)\nd['a=%s' % b] = 1",
    "a = '=%s' % b\nc = 'x = !y'",
    'def f():\n    """\n    >>> f()\n    """\n    ...',
]


@pytest.mark.parametrize(("text", "code"), MASKED.items())
def test_mask_cell_converts_ipython_to_python(text, code):
    assert mask_cell(text) == code
    ast.parse(code)


@pytest.mark.parametrize("text", PLAIN_PYTHON)
def test_mask_cell_preserves_plain_python(text):
    assert mask_cell(text) == text
    assert mask_cell("!ls\n" + text) == "\n" + text


def test_cell_magic_in_exported_script_masks_one_line():
    assert mask_lines("%%html\nx = 1") == "\nx = 1"


FRAGMENTS = [
    "%time ",
    "!",
    "%%bash",
    "\n",
    "\\",
    " ",
    "x",
    "=",
    "'",
    '"""',
    "(",
    ")",
    ":",
    "print ",
]


@given(st.lists(st.sampled_from([*FRAGMENTS, "?", "#", "%run ", "if "])).map("".join))
def test_mask_cell_preserves_line_count(text):
    assert mask_cell(text).count("\n") == text.count("\n")
