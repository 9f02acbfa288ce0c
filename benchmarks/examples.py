"""Audit the examples of scikit-learn and imbalanced-learn, which are mostly leak-free.

python benchmarks/examples.py DIRECTORY

DIRECTORY contains the `examples` directories of both source packages. All examples are scanned.
Those in `RUNNABLE_EXAMPLES` need no download, and are run with and without tracing. The benchmark
fails if tracing changes an output or an exit code.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

RUNNABLE_EXAMPLES = """
bagging_classifier classification_report instance_hardness_cv metrics multi_class_under_sampling
pipeline_classification classifier_comparison cost_complexity_pruning cv_predict
digits_classification feature_selection feature_selection_pipeline gradient_boosting_regression
gpc label_propagation_digits likelihood_ratios logistic_l1_l2_sparsity multi_metric_evaluation
nca_classification nested_cross_validation_iris nnls ols_ridge pcr_vs_pls precision_recall
release_highlights_1_5_0 roc roc_crossval svm_anova target_encoder_cross_val
underfitting_overfitting
"""
LEAKAUDIT_COMMAND = [sys.executable, "-m", "leakaudit"]
ENVIRONMENT = {**os.environ, "MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
# Some examples set no seed, so each process starts with one.
SEED_SCRIPT = "import numpy\nnumpy.random.seed(0)\n"


def format_errors_and_warnings(report: dict) -> list[str]:
    return [
        "  {path}:{line} {level}[{rule}] ".format(**finding, **finding["location"])
        + "+".join(finding["evidence"])
        for finding in report["findings"]
        if finding["level"] != "note"
    ]


def scan_examples(directory: Path) -> None:
    command = [*LEAKAUDIT_COMMAND, "scan", ".", "--format", "json"]
    report = json.loads(subprocess.run(command, cwd=directory, capture_output=True).stdout)
    finding_lines = format_errors_and_warnings(report)
    print(f"{len(report['files'])} files scanned: {len(finding_lines)} errors and warnings")
    print(*sorted(finding_lines), sep="\n")


def check_traced_output_matches(example: Path) -> bool:
    with tempfile.TemporaryDirectory() as temporary_directory:
        Path(temporary_directory, "sitecustomize.py").write_text(SEED_SCRIPT)
        report_path, environment = (
            Path(temporary_directory, "audit.json"),
            {**ENVIRONMENT, "PYTHONPATH": temporary_directory},
        )
        tracer = [
            *LEAKAUDIT_COMMAND,
            "run",
            "--fail-on=never",
            "--format=json",
            f"--output={report_path}",
        ]
        untraced, traced = (
            subprocess.run(
                [*command_prefix, example],
                cwd=temporary_directory,
                env=environment,
                capture_output=True,
            )
            for command_prefix in ([sys.executable], tracer)
        )
        finding_lines = (
            format_errors_and_warnings(json.loads(report_path.read_text()))
            if report_path.exists()
            else []
        )
    if untraced.returncode or traced.returncode:
        verdict = f"exit {untraced.returncode} plainly, and {traced.returncode} traced"
    else:
        verdict = "same output" if untraced.stdout == traced.stdout else "other output"
    print(f"{example.name}: {verdict}", *finding_lines, sep="\n", flush=True)
    return verdict == "same output"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    directory = Path(sys.argv[1]).resolve()
    paths = {path.stem.removeprefix("plot_"): path for path in directory.rglob("plot_*.py")}
    if missing := [name for name in RUNNABLE_EXAMPLES.split() if name not in paths]:
        sys.exit(f"{directory} has no plot_{missing[0]}.py")
    scan_examples(directory)
    matches = [check_traced_output_matches(paths[name]) for name in RUNNABLE_EXAMPLES.split()]
    print(f"{sum(matches)} of {len(matches)} examples ran alike")
    sys.exit(not all(matches))


if __name__ == "__main__":
    main()
