import pytest

from leakaudit import AuditError
from leakaudit.config.settings import Config
from leakaudit.redaction.path_names import PathFormatter
from leakaudit.scanning.config_lookup import ConfigResolver


def load_config(folder):
    return ConfigResolver(PathFormatter([])).resolve_config(folder)


def test_nearest_pyproject_with_leakaudit_table_applies(project):
    root = project(
        {
            "pyproject.toml": '[tool.leakaudit]\nignore = ["global-scaling"]\nlibraries = ["a"]',
            "plain/pyproject.toml": '[project]\ndependencies = ["leakaudit"]',
            "own/pyproject.toml": "[tool.leakaudit]",
        }
    )
    assert load_config(root / "plain").ignore == ("global-scaling",)
    assert load_config(root / "plain").libraries == (str(root / "a"),)
    assert load_config(root / "own").ignore == ()


def test_invalid_pyproject_without_leakaudit_table_is_ignored(project):
    assert load_config(project({"pyproject.toml": "[tool.other"})) == Config()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("exlude = []", "unknown key `exlude` .* did you mean `exclude`"),
        ("colour = true", "unknown key `colour` .* use one of exclude, ignore, libraries"),
        ('ignore = ["global_scaling"]', "unknown rule .* did you mean `global-scaling`"),
        ('exclude = "old"', "`exclude` .* must be a list of strings"),
        ("exclude = = 1", ".*line 2"),
    ],
)
def test_invalid_settings_error_names_file_and_cause(project, table, cause):
    root = project({"pyproject.toml": f"[tool.leakaudit]\n{table}"})
    with pytest.raises(AuditError, match=f"^pyproject.toml: {cause}"):
        load_config(root)
