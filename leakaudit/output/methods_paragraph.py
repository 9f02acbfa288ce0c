"""Generate a paragraph for a paper's methods section, limited to what the audit verified."""

from leakaudit.engine.checklist import format_count
from leakaudit.engine.report import AuditResult

_STEP_TOPICS = {
    2: ("the separation of related samples", "6b"),
    3: ("the fitting of learned steps on training samples alone", "6a"),
    4: ("the availability of predictors", "6c"),
    5: ("the reuse of evaluation sets", "6a"),
}
_PASS_CLAUSES = {
    2: "no held-out or related sample was found in training",
    3: "no learned step was found to use held-out samples",
    4: "no predictor was found to come from the outcome or from later samples",
    5: "no choice in the code was made on a set whose score is reported",
}


def _join_items(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def render_methods_paragraph(report: AuditResult) -> str:
    audited_files = [file for file in report.files if file.status in ("analysed", "partial")]
    by_status: dict[str, list[int]] = {}
    for step in report.checklist[1:5]:
        by_status.setdefault(step.status, []).append(step.step)
    if not audited_files or "not-applicable" in by_status:
        return ""
    audit_method = (
        "by reading the code and tracing a run" if report.was_run else "by reading the code"
    )
    if audited_files[0].is_table:
        audit_method = "from the tables of samples, without the code"
    sentences = [
        f"We audited {format_count(len(audited_files), 'file')} for data leakage",
        f"with leakaudit {report.version}, {audit_method}.",
        report.claim.replace("No target is", "No target was").replace("assumes", "assumed"),
    ]
    if passed := by_status.get("clear"):
        caveat = ", apart from what the declared target allows" * bool(report.allowed)
        clauses = _join_items([_PASS_CLAUSES[step] for step in passed])
        sentences.append(f"{clauses.capitalize()}{caveat}.")
        unmet_items = {_STEP_TOPICS[step][1] for step in _STEP_TOPICS if step not in passed}
        if items := sorted({_STEP_TOPICS[step][1] for step in passed} - unmet_items):
            sentences.append(
                f"This is evidence for REFORMS item{'s' * (len(items) > 1)} {_join_items(items)}."
            )
    if leaky := by_status.get("leak"):
        sentences.append(
            f"Leakage was found in {_join_items([_STEP_TOPICS[step][0] for step in leaky])}."
        )
    if unverified := by_status.get("not-verified"):
        topics = _join_items([_STEP_TOPICS[step][0] for step in unverified])
        sentences.append(f"The audit could not verify {topics}.")
    if report.suppressed:
        sentences.append(f"We set aside {format_count(len(report.suppressed), 'finding')}.")
    sentences.append(
        "It did not cover how the input files were prepared, or decisions taken by eye."
    )
    return " ".join(sentences)
