import json

import pytest

from leakaudit import AuditError, LeakError
from tests.support import build_file_audit, build_step_finding, build_test_report


def test_raise_for_leaks_applies_level_threshold():
    report = build_test_report(build_file_audit(build_step_finding(assumption="`f` learns")))
    assert report.raise_for_leaks("error") is None
    with pytest.raises(LeakError, match=r"warning\[global-scaling\].*\n.*a\.py:1:1"):
        report.raise_for_leaks()


def test_raise_for_leaks_raises_on_unreadable_file():
    report = build_test_report(build_file_audit(status="error", reason="no such file"))
    with pytest.raises(AuditError, match=r"a\.py: no such file"):
        report.raise_for_leaks()


def test_raise_for_leaks_rejects_unknown_level():
    with pytest.raises(ValueError, match="error, warning, note"):
        build_test_report(build_file_audit()).raise_for_leaks("warn")


def test_exports_return_and_write_same_content(tmp_path):
    report = build_test_report(build_file_audit())
    assert report.to_html(tmp_path / "new/a.html") == (tmp_path / "new/a.html").read_text("utf-8")
    assert report.to_json(tmp_path / "a.json") == report.to_json()
    assert json.loads((tmp_path / "a.json").read_text())["verdict"] in repr(report)
