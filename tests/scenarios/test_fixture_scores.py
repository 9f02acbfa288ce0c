"""Tests that the leaky and corrected fixtures print scores in the expected ranges."""

import runpy

import pytest

from leakaudit.scenarios import SCENARIOS
from tests.support import ROOT

RANGES = {
    "global-scaling": {"leaky": (0.7, 0.9), "honest": (0.7, 0.9)},
    "marker-filter": {"leaky": (0.98, 1), "honest": (0.35, 0.65)},
    "replicates": {"leaky": (0.8, 1), "honest": (0.35, 0.65)},
    "validation-reuse": {"leaky": (0.8, 0.95), "honest": (0.65, 0.85)},
    "outcome-derived-predictor": {"leaky": (0.95, 1), "honest": (0.92, 0.98)},
    "misleading-block": {"leaky": (0.77, 0.83), "honest": (0.08, 0.12)},
    "cross-block-interaction": {"leaky": (0.05, 0.3), "honest": (-0.4, 0)},
}


@pytest.mark.parametrize("variant", ["leaky", "honest"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_fixture_score_is_in_expected_range(capsys, name, variant):
    runpy.run_path(str(ROOT / "fixtures" / name / f"{variant}.py"))
    low, high = RANGES[name][variant]
    assert low <= float(capsys.readouterr().out.split()[-1]) <= high
