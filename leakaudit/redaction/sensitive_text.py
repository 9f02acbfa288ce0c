"""Pattern-based masking of paths, credentials and identifiers in report text."""

import keyword
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from leakaudit.heuristics.words import PERSON_NOUNS

CharacterRange = tuple[int, int]

MASK = "…"

_SECRET_WORDS = r"pass(?:word|wd|phrase)|pwd|secret|token|credentials?|(?:api|access|private)_?key"

_ABSOLUTE_PATH = re.compile(
    r"""
    (?P<whole>\A)?  # a path that opens a text fills it, spaces and all
    (?: (?<![\w./\\…})\]*:<~+-]) (?:/|~\w*/|\\{2,4}(?=[\w.-]{2,}\\))  # Unix, home, network share
      | (?<=://)/+                                                   # in a file or database URL
      | (?<=\w:)/(?!/)                                               # after a host
      | (?<!\w)[A-Za-z]:(?:\\|/(?!/))[/\\]*                          # Windows
    )
    (?=[^\s/"'])
    (?P<directories> (?:(?:[^/\\\n"']|(?<=\w)'(?=\w))+[/\\]+)* )
    (?P<name> (?(whole) [^/\\\n:]* | [^/\\\s"'`,;)]* ) )
    """,
    re.VERBOSE,
)
_FILE_NAME = re.compile(r".\.(?:[a-z][a-z0-9]{0,6}|CSV|TSV|TXT|XLSX?)[.:]?$")
_HOME_PARENT_DIRECTORY = re.compile(r"(?:home|users)[/\\]+$", re.IGNORECASE)

_SENSITIVE_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (
        r"://([^\s/:\"']*:[^\s\"']{0,200}|[^\s/\"']+)@",  # the user and password of a URL
        rf"(?i)(?:{_SECRET_WORDS}|[?&](?:key|sig|signature))\s*[=:]\s*([^\s&;\"']+)",
        r"(?<![\w.+-])([\w.+-]+@[\w-]+\.[\w.-]+)",  # an email address
        r"(?i)(?<![a-z])((?:TCGA|TARGET)[-._]\w\w[-._]\w{4,}(?:[-.]\d\w*|-\w+)*|GTEX-\w+(?:-\w+)*)",
        r"(?i)([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})",
        rf"(?i)(?<![a-z])((?:{PERSON_NOUNS}|mrn)[-_ #]{{0,2}}\d[a-z0-9]*)",
        r"(?i)(?<![a-z])((?:pat|pt|subj?|sample|specimen|case|id)[-_]?\d[a-z0-9]*)",
        # Accessions and study codes, such as GSM1234567 or P-0042. A GEO series is no sample.
        r"(?<![A-Za-z0-9])(?!GSE|GPL|GDS)([A-Z]{1,5}[-_]?\d{3,}[A-Za-z0-9]*(?:-[A-Z0-9]+)*)",
    )
)

# Too broad for messages, which hold counts and column names.
_NUMERIC_IDENTIFIER = re.compile(
    rf"""
      (?<![^\W_]) (?!GSE|GPL|GDS) [^\W_]*? \d{{5}} [^\W_]*  # a word with a long number
    | (?<!\d) \d+ (?:[-/. _]\d{{2,}}){{2,}}                   # a date, phone or insurance number
    | (?i: (?<![a-z]) (?:mrn|id|{PERSON_NOUNS}) [\W_]{{1,3}} \d+ )
    """,
    re.VERBOSE,
)
_DATA_FILE_NAME = re.compile(
    r"""
    [\w ()+,.…-]*
    \.(?: [ct]sv|tab|txt|dat|data|arff|xls[xm]?|ods|jsonl?|xml|ya?ml|parquet|pq|feather|arrow|orc
        | p|pkl|pickle|joblib|np[yz]|mat|h5|h5ad|h5mu|hdf5?|loom|zarr|mtx|gct|nc|pth?|keras|model
        | rds|rda|rdata|sav|dta|sas7bdat|xpt|db|sqlite3?|vcf|bed|fa|fasta|edf|fif|nii|dcm|wav
        | png|jpe?g|tiff?|svs|gz|bz2|xz|zst|zip|tar )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_URL_PARAMETERS = re.compile(r"\A(\w+://[^?#]*)[?#].*", re.DOTALL)
_QUOTED = re.compile(r"""(?<!\w)(['"])(.+?)\1(?![\w'"])""")


def find_sensitive_spans(text: str) -> Iterator[CharacterRange]:
    """Yield the character ranges of `text` that must be masked. They may overlap."""
    for path in _ABSOLUTE_PATH.finditer(text):
        if _FILE_NAME.search(path["name"]) and not _HOME_PARENT_DIRECTORY.search(
            path["directories"]
        ):
            yield path.start(), path.start("name") - 1
        else:  # the last component is a directory, and may be a user name
            yield path.span()
    for pattern in _SENSITIVE_PATTERNS:
        yield from (match.span(1) for match in pattern.finditer(text))


def merge_spans(spans: Iterable[CharacterRange]) -> list[CharacterRange]:
    """Return `spans` sorted, with overlapping or adjacent ones merged and empty ones removed."""
    result: list[CharacterRange] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        elif start < end:
            result.append((start, end))
    return result


def mask_spans(text: str, spans: Iterable[CharacterRange]) -> str:
    """Return `text` with each of `spans` replaced by `MASK`."""
    chunks, position = [], 0
    for start, end in merge_spans(spans):
        chunks += [text[position:start], MASK]
        position = end
    return "".join(chunks) + text[position:]


@lru_cache(maxsize=4096)  # a report repeats its labels and names
def mask_sensitive_text(text: str) -> str:
    """Return `text` with absolute paths, credentials and sample identifiers masked."""
    return mask_spans(text, find_sensitive_spans(text))


def mask_identifiers(text: str) -> str:
    """Mask sensitive text and numeric identifiers in `text`, a user's comment or file name."""
    numbers = (match.span() for match in _NUMERIC_IDENTIFIER.finditer(text))
    return mask_spans(text, [*find_sensitive_spans(text), *numbers])


def get_data_file_name(path: str) -> str | None:
    """Return the base name of `path`, or None if it may be a directory, a host or a query."""
    name = re.split(r"[/\\]", _URL_PARAMETERS.sub(r"\1", path))[-1]
    return name if _DATA_FILE_NAME.fullmatch(name) else None


def mask_path(path: str) -> str:
    """Mask the directories of `path` and the identifiers in its base name.

    Return `MASK` if `path` does not name a data file.
    """
    if (name := get_data_file_name(path)) is None:
        return MASK
    stem, _, extension = name.rpartition(".")
    return f"{'' if name == path else f'{MASK}/'}{mask_identifiers(stem)}.{extension}"


def mask_quotations(message: str) -> str:
    """Return a parser's error `message` without the source text that it quotes.

    Punctuation and Python keywords stay, as in `expected ':'`.
    """

    def mask_match(match: re.Match[str]) -> str:
        quote, text = match.groups()
        is_syntax = keyword.iskeyword(text) or not any(map(str.isalnum, text))
        return match[0] if is_syntax else f"{quote}{MASK}{quote}"

    return _QUOTED.sub(mask_match, message)
