import pytest


@pytest.fixture(autouse=True)
def _use_empty_directory(project):
    """Run each test in the empty `project` directory, because the tests write files."""
