"""Seeded generator of analyses from a loader, steps, a split, a model and a code layout.

The position of a step determines whether it leaks. Each leaking line has a comment with its rule
ID.
"""

import random

from tests.generated import steps
from tests.generated.layouts import Outline, render_outline
from tests.generated.loaders import LOADERS
from tests.generated.splits import SPLITS

_MODELS = (
    ("LogisticRegression", "C", [0.1, 1]),
    ("RidgeClassifier", "alpha", [1, 30]),
    ("SVC", "C", [0.5, 5]),
    ("KNeighborsClassifier", "n_neighbors", [3, 5]),
    ("DecisionTreeClassifier", "max_depth", [2, 3]),
    ("GaussianNB", "var_smoothing", [1e-9, 0.1]),
)
_SCORES = (
    "model.score(X_test, y_test)",
    "accuracy_score(y_test, model.predict(X_test))",
    "f1_score(y_test, model.predict(X_test))",
    "np.mean(model.predict(X_test) == y_test)",
)
_SHUFFLE_RULES = {"grouped": "group-split", "series": "time-order"}
_POSITIONS = ("before", "after", "pipeline")
_REUSE = "validation-reuse"


def generate_analysis(seed):
    """Return the code for `seed`: one string for a script, or one per notebook cell."""
    rng = random.Random(seed)
    return render_outline(rng, _AnalysisGenerator(rng).generate_outline())


def _add_rule_marker(code, rule):
    lines = code.split("\n")
    index = next((number for number, line in enumerate(lines) if line.endswith("#")), 0)
    lines[index] = lines[index].removesuffix("#") + (f"  # {rule}" if rule else "")
    return "\n".join(lines)


class _AnalysisGenerator:
    def __init__(self, rng):
        self.rng, self.loader = rng, rng.choice(LOADERS)
        self.kind = self.split_kind = self.loader.output_type
        self.form = rng.choice(["holdout", "holdout", "loop", "helper"])
        self.is_leak_free = rng.random() < 0.3
        self.before, self.after, self.pipeline = [], [], []
        self.is_resampled = False

    def should_inject_leak(self, probability):
        return not self.is_leak_free and self.rng.random() < probability

    def generate_outline(self):
        self.insert_steps()
        split, rule = self.choose_split()
        if self.form == "helper":
            code, fit = self.generate_cross_validation_code(split, rule), ""
        else:
            code = _add_rule_marker(split.code, rule) + self.generate_partition_code(split)
            fit = "\n".join([*self.after, self.generate_scoring_code(split)])
        return Outline(self.loader.code, "\n".join(self.before), code, fit, self.form == "loop")

    def choose_stages(self):
        """Return a random list of compatible preprocessing stages.

        Filters are omitted after encoding, since they could drop the encoded column, and after
        scaling, which makes variances equal.
        """
        optional = [
            steps.PER_SAMPLE,
            self.rng.choice([steps.VARIANCE_FILTERS, steps.SCALINGS]),
            steps.OUTCOME_FILTERS,
            steps.REDUCTIONS,
        ]
        first = {"gaps": [steps.IMPUTATIONS], "clinic": [steps.ENCODINGS], "": []}[
            self.loader.data_trait
        ]
        if self.loader.data_trait == "clinic":
            optional = [steps.SCALINGS, steps.REDUCTIONS]
        if self.loader.study_design == "independent":
            optional.append(steps.RESAMPLINGS)
        return first + [each for each in optional if self.rng.random() < 0.4]

    def insert_steps(self):
        """Insert one step per stage, in order: before the split, after it, then in a Pipeline."""
        position = "before"
        for stage in self.choose_stages():
            if (
                position == "before"
                and stage is not steps.PER_SAMPLE
                and not self.should_inject_leak(0.55)
            ):
                position = "pipeline" if self.form == "helper" else self.rng.choice(_POSITIONS[1:])
            if position != "before" or not any("genes" in step.input_types for step in stage):
                self.transpose_samples_to_rows()
            candidates = [step for step in stage if self.kind in step.input_types]
            if position == "pipeline":
                candidates = [step.estimator for step in candidates if step.estimator]
                self.pipeline += self.rng.sample(candidates, bool(candidates))
                continue
            step = self.rng.choice(candidates)
            (self.insert_before_split if position == "before" else self.insert_after_split)(step)
            if step.output_type and self.kind != step.output_type:
                self.convert_to_arrays(position)
        self.transpose_samples_to_rows()

    def transpose_samples_to_rows(self):
        if self.kind == "genes":
            self.kind = self.split_kind = self.rng.choice(["frame", "array"])
            self.before.append("X = X.T" if self.kind == "frame" else "X, y = X.values.T, y.values")

    def convert_to_arrays(self, position):
        self.kind = "array"
        if position == "before":
            self.split_kind = "array"
            self.before.append("y = y.to_numpy()")
        else:
            self.after.append("y_train, y_test = np.asarray(y_train), np.asarray(y_test)")

    def insert_before_split(self, step):
        self.is_resampled |= step in steps.RESAMPLINGS
        learn, apply = step.fit_code.format(X="X", y="y"), step.transform_code.format(X="X")
        if step.estimator and apply and self.rng.random() < 0.6:
            learn, apply = (
                "X = " + learn.partition(" = ")[2].replace(".fit(", ".fit_transform("),
                "",
            )
        self.before += filter(None, [_add_rule_marker(learn, step.rule), apply and f"X = {apply}"])

    def insert_after_split(self, step):
        """Insert `step`, fitted on the training partition, on both pooled, or on each
        separately.
        """
        train, test = (f"{X} = {step.transform_code.format(X=X)}" for X in ("X_train", "X_test"))
        training_fit = _add_rule_marker(step.fit_code.format(X="X_train", y="y_train"), None)
        if not (step.fit_code and step.transform_code):
            lines = [training_fit] if step.fit_code else [train, test]
        elif self.should_inject_leak(0.2):
            join = "pd.concat" if self.kind == "frame" else "np.concatenate"
            lines = [
                f"X_all, y_all = {join}([X_train, X_test]), {join}([y_train, y_test])",
                _add_rule_marker(step.fit_code.format(X="X_all", y="y_all"), step.rule),
                train,
                test,
            ]
        elif step.rule in ("global-scaling", "fit-before-split") and self.should_inject_leak(0.2):
            refit = _add_rule_marker(step.fit_code.format(X="X_test"), "refit-on-held-out")
            lines = [training_fit, train, refit, test]
        else:
            lines = [training_fit, train, test]
        self.after += lines

    def choose_split(self):
        """Return a split and the rule that it violates, or None.

        Resampled data gets no ordered split, which could put all appended copies in one partition.
        """
        study = self.loader.study_design
        splits = [s for s in SPLITS if s.form == self.form and self.split_kind in s.input_types]
        if study == "independent":
            excluded_designs = ("grouped", "series") if self.is_resampled else ("grouped",)
            return self.rng.choice(
                [s for s in splits if s.study_design not in excluded_designs]
            ), None
        if self.should_inject_leak(0.5):
            return self.rng.choice([s for s in splits if s.is_shuffled]), _SHUFFLE_RULES[study]
        return self.rng.choice([s for s in splits if s.study_design == study]), None

    def generate_partition_code(self, split):
        if "X_train" in split.code:
            return ""
        indexer = ".iloc" if self.split_kind == "frame" else ""
        partitions = ", ".join(
            f"{each}{indexer}[{side}]" for each in "Xy" for side in ("train", "test")
        )
        return f"\n{'    ' * (self.form == 'loop')}X_train, X_test, y_train, y_test = {partitions}"

    def choose_model(self):
        """Return a model template with a `{}` hyperparameter, a grid search prefix and the grid
        values.
        """
        name, setting, values = self.rng.choice(_MODELS)
        model, key = f"{name}({setting}={{}})", setting
        if self.pipeline and self.rng.random() < 0.5:
            model = f"make_pipeline({', '.join([*self.pipeline, model])})"
            key = f"{name.lower()}__{setting}"
        elif self.pipeline:
            named = (f'("s{n}", {each})' for n, each in enumerate([*self.pipeline, model]))
            model, key = f"Pipeline([{', '.join(named)}])", f"s{len(self.pipeline)}__{setting}"
        return model, f"GridSearchCV({model.format(values[0])}, dict({key}={values}), ", values

    def generate_scoring_code(self, split):
        """Return code that fits and scores a model.

        Train-test overlap is injected only without other leaks, because it hides them at runtime.
        """
        model, search, values = self.choose_model()
        score = self.rng.choice(_SCORES)
        fit = f"model = {model}.fit(X_train, y_train)"
        score_statement = f"\nscore = {score}"
        if not self.is_resampled and self.should_inject_leak(0.2):
            loop_code = f"for value in {values}:\n    {fit.format('value')}\n"
            if self.rng.random() < 0.5:
                return (
                    f"tried = []\n{loop_code}    tried.append({score})\nscore = "
                    f"max(tried)  # {_REUSE}"
                )
            return (
                f"tried = []\n{loop_code}    tried.append({score})\n"
                f"best = {values}[np.argmax(tried)]  # "
                f"{_REUSE}\n{fit.format('best')}{score_statement}"
            )
        has_steps = self.before or self.after or self.pipeline
        is_raw = not has_steps and self.loader.study_design == "independent"
        if is_raw and self.form == "holdout" and split.is_shuffled and self.should_inject_leak(0.5):
            return (
                f"model = {model.format(values[0])}.fit(X, y)  # "
                f"train-test-overlap{score_statement}"
            )
        if self.form == "holdout" and self.rng.random() < 0.15:
            return f"model = {search}cv=2).fit(X_train, y_train){score_statement}"
        if self.form == "holdout" and self.rng.random() < 0.1:
            inner = f"cross_val_score({model.format('value')}, X_train, y_train, cv=2).mean()"
            return (
                f"inner = [{inner} for value in {values}]\n"
                f"best = {values}[np.argmax(inner)]\n{fit.format('best')}{score_statement}"
            )
        return fit.format(values[0]) + score_statement

    def generate_cross_validation_code(self, split, rule):
        model, search, values = self.choose_model()
        if not (
            rule or self.is_resampled or split.study_design == "grouped"
        ) and self.should_inject_leak(0.2):
            return (
                f"search = {search}{split.code}).fit(X, y)  # {_REUSE}\nscore = search.best_score_"
            )
        model = f"{search}cv=2)" if self.rng.random() < 0.1 else model.format(values[0])
        calls = ["cross_val_score({}).mean()", 'cross_validate({})["test_score"].mean()']
        if split.study_design != "series":
            calls.append("accuracy_score(y, cross_val_predict({}))")
        call = self.rng.choice(calls).format(f"model, X, y, {split.code}")
        return f"model = {model}\n" + _add_rule_marker(f"score = {call}", rule)
