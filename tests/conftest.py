import compileall
import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

import simfl

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(request):
    """Keep the tests out of the user's cache, but let later test runs reuse compiled kernels."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIMFL_CACHE", str(request.config.cache.mkdir("simfl")))
        yield


@pytest.fixture
def outside_data():
    """Find a data set that the project does not ship, or skip."""

    def find(name):
        folder = Path(os.environ.get("SIMFL_DATA", "")) / name
        if "SIMFL_DATA" not in os.environ or not folder.is_dir():
            pytest.skip(f"set SIMFL_DATA to a folder that holds {name}/")
        return folder

    return find


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and the processes that the tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The tests start many processes, and each would compile the source anew where Python is told to write no bytecode.
    compileall.compile_dir(Path(simfl.__file__).parent, quiet=2)


def pytest_collection_finish():
    # The garbage collector would else search all of torch and PennyLane again and again.
    gc.freeze()
