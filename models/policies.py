"""One policy of each kind, and a compressor. Run them with `simfl run models/policies.toml`."""

import numpy as np
from numpy.typing import NDArray

import simfl


def fullest_batteries(candidates: simfl.Candidates, count: int) -> NDArray[np.int64]:
    """Selection: the devices with the most energy left."""
    return candidates.devices[np.argsort(-candidates.battery_j)[:count]]


def finish_together(cohort: simfl.Cohort) -> NDArray[np.float64]:
    """Frequency: nobody hurries to be done before the device that must take longest."""
    finish_s = (cohort.cycles / cohort.max_frequency_hz).max()
    return np.clip(cohort.cycles / finish_s, cohort.min_frequency_hz, cohort.max_frequency_hz)


def favour_the_weak(senders: simfl.Senders) -> NDArray[np.float64]:
    """Allocation: more of the band to a weaker link."""
    need = senders.gain**-0.25
    return need / need.sum()


def signs_only(change: NDArray[np.floating], context: simfl.Context) -> simfl.Compressed:
    """Compression: one bit an entry and one scale a layer. What is lost joins the next change."""
    owed = change + context.memory.get("residual", 0)
    values = np.concatenate([np.copysign(np.abs(owed[layer]).mean(), owed[layer]) for layer in context.layers])
    context.memory["residual"] = owed - values
    return simfl.Compressed(values, bits_per_value=1, header_bits=32)
