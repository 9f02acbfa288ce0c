import json

from tests.output.samples import FILTER, LEAKY_REPORT, SCORE, TEST

AUDIT = json.loads(LEAKY_REPORT.to_json())


def build_location_json(line, column, end_column):
    end_position = {"end_line": line, "end_column": end_column}
    return {"path": "a.py", "cell": None, "line": line, "column": column, **end_position}


def test_finding_serializes_all_fields():
    assert AUDIT["findings"] == [
        {
            "rule": "outcome-filter",
            "kind": "outcome",
            "level": "error",
            "step": 3,
            "evidence": ["static"],
            "message": FILTER.message,
            "repair": FILTER.repair,
            "location": build_location_json(14, 8, 39),
            "label": "learns from all samples",
            "excerpt": [{"line": 14, "text": TEST, "start": 7, "end": 38}],
            "related": [
                {
                    "label": "scored here",
                    "location": build_location_json(19, 7, 35),
                    "excerpt": [{"line": 19, "text": SCORE, "start": 6, "end": 34}],
                    "file_line": None,
                }
            ],
            "assumption": None,
            "doubt": None,
            "detail": None,
            "table": None,
            "allowance": None,
            "positions": [],
            "ids": None,
            "origin": None,
            "file_line": None,
            "fingerprint": "",
            "not_measured": None,
            "snippet": None,
            "subject": "mean",
            "rows": {"leaked": 20, "held_out": 24},
            "suppression": None,
            "impact": None,
        }
    ]


def test_audit_serializes_files_checklist_and_rules():
    assert AUDIT["schema"] == 1
    assert "protected" not in AUDIT
    assert [finding["suppression"] for finding in AUDIT["suppressed"]] == ["one batch"]
    assert [(file["path"], file["status"], file["reason"]) for file in AUDIT["files"]] == [
        ("a.py", "analysed", None),
        ("b.ipynb", "partial", "cell 2: bad syntax"),
        ("c.py", "error", "no such file"),
    ]
    assert [step["step"] for step in AUDIT["checklist"]] == [1, 2, 3, 4, 5, 6]
    assert AUDIT["checklist"][2]["status"] == "leak"
    assert "invent a result" in AUDIT["rules"]["outcome-filter"]["why_it_matters"]
