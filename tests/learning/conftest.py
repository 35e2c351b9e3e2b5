import warnings

import pytest

import simfl


@pytest.fixture(autouse=True)
def without_notices():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", simfl.Notice)
        yield
