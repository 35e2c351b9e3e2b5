import warnings

import pytest

import simfl

BARE = {
    "model.kind": "none",
    "model.layers": 1,
    "data.samples_per_device": 1,
    "training.epochs": 1,
    "devices.max_frequency_hz": 1e9,
    "radio.fading": "none",
    "radio.noise_dbm_per_hz": -170,
    "rounds": 1,
}


@pytest.fixture
def send():
    """Run `fedavg` as one round without learning or fading, in which the devices are ready to send at these times."""

    def send(ready_s, bits, *layers):
        devices = {"devices.count": len(ready_s), "server.cohort": len(ready_s)}
        sizes = {"devices.cycles_per_sample": [1e9 * seconds for seconds in ready_s], "model.parameters": bits // 32}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", simfl.Notice)
            return simfl.run("fedavg", BARE | devices | sizes | {k: v for layer in layers for k, v in layer.items()})

    return send
