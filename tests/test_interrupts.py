import time

import pytest

from simfl.interrupts import never_lost


def test_ctrl_c_in_a_finaliser_is_raised_again():
    class Struck:
        def __del__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), never_lost():
        Struck()
        for _ in range(500):
            time.sleep(0.01)
