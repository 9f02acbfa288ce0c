import pytest

from leakaudit.records import Location
from leakaudit.scanning.suppression import find_suppression_reason


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("f(  # leakaudit: ignore[a] agreed with the sponsor\n)", "agreed with the sponsor"),
        ("f(\n)  # noqa  #leakaudit:ignore[b, a]: known", "known"),
        ("f(  # leakaudit: ignore[a]\n)", ""),
        ("f(  # leakaudit: ignore[b] another rule\n)", None),
        ("f(  # leakaudit: ignore every rule\n)", None),
        ("f(\n)\n# leakaudit: ignore[a] another line", None),
        ("f('# leakaudit: ignore[a] in a string'\n)", None),
    ],
)
def test_suppression_requires_rule_id_within_span(text, reason):
    assert find_suppression_reason("a", Location("a.py", None, 1, 1, 2, 2), text) == reason
