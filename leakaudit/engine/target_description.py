"""Describes a prediction target in prose, and lists the questions that it leaves open."""

from collections.abc import Sequence

from leakaudit.records import Target, Unit

_POPULATION_BY_UNIT: dict[Unit, str] = {
    "aliquot": "new aliquots of known specimens",
    "specimen": "new specimens of known people",
    "person": "new people",
    "cohort": "new cohorts",
}


def describe_targets(targets: Sequence[Target]) -> str:
    target = targets[0]
    if any(other != target for other in targets):
        return "The files have different targets, and each is judged by its own."
    population, is_transductive = (
        _POPULATION_BY_UNIT[target.unit or "person"],
        target.setting == "transductive",
    )
    if not target.is_declared:
        return f"No target is declared, so the audit assumes {population}, predicted one at a time."
    mode_clause = (
        "as a batch whose features are at hand for training" if is_transductive else "one at a time"
    )
    time_clause = f", {target.prediction_time.rstrip('.')}" if target.prediction_time else ""
    sentences = [f"The scores speak for {population}, predicted {mode_clause}{time_clause}."]
    if target.unit is None:
        sentences.append("That unit is assumed.")
    unsupported = ["new people"] * (target.unit in ("aliquot", "specimen"))
    unsupported += ["samples that arrive one at a time"] * is_transductive
    if unsupported:
        sentences.append(f"They say nothing of {' or of '.join(unsupported)}.")
    if target.external:
        sentences.append("They take the external reference data to be at hand.")
    return " ".join(sentences)


def get_open_questions(targets: Sequence[Target]) -> tuple[str, ...]:
    questions = {
        "unit": "What is new at prediction time: an aliquot, a specimen, a person or a cohort?",
        "prediction_time": "When is the prediction made, and what is known by then?",
    }
    return tuple(
        text for key, text in questions.items() if not all(getattr(t, key) for t in targets)
    )
