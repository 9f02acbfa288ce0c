import pytest
from threadpoolctl import threadpool_limits

import leakaudit.scenarios  # noqa: F401  the limit reaches only libraries that are loaded


@pytest.fixture(autouse=True, scope="module")
def limit_thread_pools():
    """Limit native thread pools to one thread, as `simulate` does."""
    with threadpool_limits(1):
        yield
