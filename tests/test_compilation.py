import ctypes
import signal

import pytest
from numba.core import event

from simfl.compilation import kernel


class PressInACallback(event.Listener):
    """Ctrl-C arrives inside a call from C, as in LLVM's hooks, where Python discards exceptions."""

    def on_start(self, started):
        ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()

    def on_end(self, ended):
        pass


def test_ctrl_c_stops_a_compilation_and_leaves_the_kernel_usable(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMFL_CACHE", str(tmp_path))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)

    @kernel()
    def double(value):
        return 2 * value

    try:
        with event.install_listener("numba:compile", PressInACallback()), pytest.raises(KeyboardInterrupt):
            double(1)
        assert not double.signatures
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert double(2) == 4
