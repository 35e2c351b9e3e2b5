import errno
import os
import signal

import pytest

from simfl.errors import InputError
from simfl.io.locks import sole_use, taking_turns

fcntl = pytest.importorskip("fcntl")


@pytest.fixture(params=[errno.ENOLCK, 524])
def no_flock(request, monkeypatch):
    def flock(*arguments):
        raise OSError(request.param, "no locks here")

    monkeypatch.setattr(fcntl, "flock", flock)


def test_without_flock_a_folder_still_has_one_user(no_flock, tmp_path):
    for _ in range(2):
        with sole_use(tmp_path), pytest.raises(InputError, match=r"in use.*\.lock-soft"), sole_use(tmp_path):
            pass


@pytest.mark.filterwarnings("ignore:.*fork")
def test_without_flock_a_killed_holder_frees_its_folder(no_flock, tmp_path):
    if not (child := os.fork()):
        try:
            with sole_use(tmp_path):
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    os.waitpid(child, 0)
    assert (tmp_path / ".lock-soft").exists()
    with sole_use(tmp_path):
        pass
    assert not (tmp_path / ".lock-soft").exists()


def test_a_cache_lock_left_by_another_machine_does_not_hang(no_flock, tmp_path):
    (marker := tmp_path / "cache-soft").write_text("1\nanother-machine\n")
    with taking_turns(tmp_path / "cache", 0.05):
        assert "another-machine" not in marker.read_text()
