"""Consistency tests of the catalogue against its handlers, the docs and installed libraries."""

import importlib
import inspect
import re
import warnings

import pytest

import leakaudit
from leakaudit.catalogue.entries import FORMS_BY_ROLE, CatalogueError, load_catalogue
from leakaudit.catalogue.traits import TRAITS
from leakaudit.transfer.library_call import TRANSFER_FUNCTIONS
from tests.support import ROOT

CATALOGUE = load_catalogue()
ENTRIES = [entry for found in CATALOGUE.functions.values() for entry in found]

SUBMODULES = {
    "numpy": "linalg random fft ma",
    "pandas": "",
    "scipy": """stats stats.mstats sparse sparse.linalg linalg optimize io io.arff spatial.distance
        signal special fft fftpack""",
    "sklearn": """calibration cluster compose covariance cross_decomposition datasets decomposition
        discriminant_analysis dummy ensemble feature_extraction feature_extraction.text
        feature_selection frozen gaussian_process experimental.enable_iterative_imputer impute
        inspection isotonic kernel_approximation kernel_ridge linear_model manifold metrics
        metrics.pairwise mixture experimental.enable_halving_search_cv model_selection multiclass
        multioutput naive_bayes neighbors neural_network pipeline preprocessing
        random_projection semi_supervised svm tree utils utils.class_weight utils.validation""",
    "imblearn": "over_sampling under_sampling combine pipeline ensemble metrics datasets",
    "statsmodels": """api formula.api stats.multitest stats.outliers_influence stats.weightstats
        tools.eval_measures tsa.api graphics.tsaplots miscmodels.ordinal_model
        tsa.filters.api stats.api tsa.stattools""",
    "xgboost": "",
    "lightgbm": "",
    "catboost": "",
    "category_encoders": "",
    "polars": "selectors",
    "lifelines": "utils statistics plotting",
    "sksurv": """linear_model ensemble tree svm metrics util preprocessing column nonparametric
        compare datasets""",
    "scanpy": "pp tl get datasets external.pp",
    "pydeseq2": "dds ds preprocessing",
    "boruta": "",
    "mrmr": "",
    "neuroCombat": "",
    "torch": "nn nn.functional utils.data optim autograd",
}
UNRESOLVABLE_NAMES = {
    "numpy": "mat in1d row_stack integers trapz",
    "scipy": "pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf rvs",
    "pandas": "from_pandas read_gbq value_counts col NamedFunc read_iceberg from_arrow",
    "sklearn": """load_boston fetch_mldata LabelKFold LeaveOneLabelOut Imputer RandomizedPCA
        RandomizedLasso RandomizedLogisticRegression LDA QDA jaccard_similarity_score
        plot_confusion_matrix plot_roc_curve plot_precision_recall_curve dump load
        from_estimator from_predictions PassiveAggressiveClassifier PassiveAggressiveRegressor
        metric_at_thresholds ProgressBar ScoringMonitor""",
    "statsmodels": "ARMA dmatrix dmatrices from_formula",
    "torch": "LightningModule",
    "pydeseq2": "layers",
    "boruta": "BorutaShap",
    "mrmr": "mRMR",
    "neuroCombat": "Combat CombatModel harmonizationLearn pycombat pycombat_norm pycombat_seq",
}
"""Names that are removed, unreleased, in a companion package, or methods of several classes."""


def resolve_entries(library):
    """Yield each catalogue entry of `library` with the callable that it names, or None."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        modules = [pytest.importorskip(library)]
        modules += [
            importlib.import_module(f"{library}.{name}") for name in SUBMODULES[library].split()
        ]
        for module, packages, entry in ENTRIES:
            if module == library:
                owners = [
                    _get_nested_attribute(search_module, packages) for search_module in modules
                ]
                owners += [
                    search_module
                    for search_module in modules
                    if search_module.__name__.endswith(".".join(packages))
                ]
                found = (_get_nested_attribute(owner, [entry.name]) for owner in owners if owner)
                yield entry, next(filter(callable, found), None)


def _get_nested_attribute(owner, names):
    for name in names:
        try:
            owner = getattr(owner, name)
        except AttributeError, ImportError:  # scikit-learn raises the latter for `load_boston`
            return None
    return owner


def find_signature_mismatches(entry, function):
    """Yield each argument of `entry` whose position and keywords disagree with the signature of
    `function`.
    """
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except TypeError, ValueError:
        return
    for argument_role, specifiers in entry.args.items():
        keywords = [specifier for specifier in specifiers if isinstance(specifier, str)]
        for position in (specifier for specifier in specifiers if isinstance(specifier, int)):
            parameter = parameters[position] if position < len(parameters) else None
            is_named = parameter and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
            if keywords and is_named and parameter.name not in keywords:
                yield entry.name, argument_role, parameter.name


@pytest.mark.parametrize("library", SUBMODULES)
def test_entries_match_library_signatures(library):
    entries = list(resolve_entries(library))
    assert entries
    missing = {entry.name for entry, function in entries if function is None}
    assert missing <= set(UNRESOLVABLE_NAMES.get(library, "").split())
    assert [
        m
        for entry, function in entries
        if function
        for m in find_signature_mismatches(entry, function)
    ] == []


def test_method_entries_match_pandas_signatures():
    pandas = pytest.importorskip("pandas")
    checked_count = 0
    for entry in CATALOGUE.methods.values():
        owners = [each for each in (pandas.Series, pandas.DataFrame) if hasattr(each, entry.name)]
        if entry.library == "pandas" and owners:
            assert [] in [
                list(find_signature_mismatches(entry, getattr(each, entry.name))) for each in owners
            ]
            checked_count += 1
    assert checked_count > 70


def test_all_sklearn_estimators_have_model_step():
    estimators = pytest.importorskip("sklearn.utils").all_estimators(["classifier", "regressor"])
    entries = {name: CATALOGUE.get_function(f"sklearn.{name}") for name, _ in estimators}
    assert [name for name, entry in entries.items() if not entry or entry.step != "model"] == []


def test_every_form_has_handler_and_documentation():
    forms = {(role, form) for role, forms in FORMS_BY_ROLE.items() for form in forms}
    assert forms == set(TRANSFER_FUNCTIONS)
    documented = set(re.findall(r"`([\w-]+)`", (ROOT / "docs/libraries.md").read_text()))
    assert {name for pair in forms for name in pair if name} <= documented


def test_trait_registry_matches_shipped_entries_and_source():
    libraries = "".join(path.read_text() for path in (ROOT / "rules/libraries").glob("*.toml"))
    catalogued_traits = set(
        re.findall(r'"([\w-]+)"', "".join(re.findall(r"traits = \[[^]]*", libraries)))
    )
    source = "".join(path.read_text() for path in (ROOT / "leakaudit").rglob("*.py"))
    queried = set(re.findall(r'\.has\w*\("([\w-]+)"\)', source))
    queried.update(re.findall(r'"([\w-]+)" (?:not )?in [\w.]*traits', source))
    queried.remove("assumed")  # the analyzer sets it on the entries that it infers
    assert queried <= catalogued_traits == set(TRAITS)


@pytest.mark.parametrize(
    ("traits", "cause"),
    [
        ('["frmae"]', "did you mean `frame`?"),
        ('"frame"', "must be a list"),
        ("[1]", "must be a list"),
    ],
)
def test_invalid_trait_is_reported_on_one_line(cli, project, traits, cause):
    entry = f'[[function]]\nnames = "f"\nrole = "row-wise"\ntraits = {traits}'
    project({"a.py": "", "lab.toml": f'modules = ["lab"]\n{entry}'})
    project({"pyproject.toml": '[tool.leakaudit]\nlibraries = ["lab.toml"]'})
    run = cli("scan")
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert "lab.toml" in run.err
    assert cause in run.err


def test_user_library_entry_enables_finding(project):
    code = (
        "import labtools, pandas\nfrom sklearn.model_selection import cross_val_score\n"
        "X = labtools.level(pandas.read_csv('a.csv'))\nprint(cross_val_score(model, X, y))\n"
    )
    project({"a.py": code})
    assert leakaudit.scan("a.py").findings == ()
    entry = 'names = "level"\nrole = "learns"\nform = "at-once"\nstep = "scale"'
    project(
        {
            "lab.toml": f'modules = ["labtools"]\n[[function]]\n{entry}\n',
            "pyproject.toml": '[tool.leakaudit]\nlibraries = ["lab.toml"]\n',
        }
    )
    assert [finding.rule for finding in leakaudit.scan("a.py").findings] == ["global-scaling"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modules = [", "lab.toml: "),
        ("", "'modules' must list some names"),
        ('modules = ["a"]\nfunctions = []', "unknown key 'functions'"),
        ('modules = ["a"]\n[[function]]\nnames = "f"\nrole = "learn"', "role 'learn' is not one"),
        ('modules = ["a"]\n[[function]]\nnames = "f"\nrole = "split"\nform = "x"', "no form 'x'"),
        ('modules = ["a"]\n[[function]]\nnames = "f"\nrole = "learns"', "needs a 'step'"),
        ('modules = ["a"]\n[[method]]\nnames = "f"\nrole = "reduces"\naxis = "0"', "'axis' must"),
    ],
)
def test_invalid_library_file_raises_catalogue_error(tmp_path, text, message):
    (tmp_path / "lab.toml").write_text(text)
    with pytest.raises(CatalogueError, match=message):
        load_catalogue((str(tmp_path / "lab.toml"),))
