"""A user's own loss, differentiated by Autograd."""

import warnings
from typing import Any

import autograd
import autograd.numpy as xp
import numpy as np

from simfl.errors import InputError
from simfl.models.quantum.arrays import Indices, Reals
from simfl.models.quantum.objective import LabelLoss
from simfl.plugins import choose, plugin_name


def own_loss(value: Any, classes: int) -> LabelLoss:
    """Wrap `loss(logits, labels)`, which takes a row of logits for each sample and gives their losses or the mean."""
    function, name = choose("model.loss", value, {}), f"model.loss = {plugin_name(value)}"

    def mean(logits: Any, labels: Indices) -> Any:
        found = function(logits.T, labels.copy())
        if found is None or xp.shape(found) not in ((), labels.shape):
            shape = "nothing" if found is None else f"the shape {xp.shape(found)}"
            raise InputError(f"{name} must give one number, or one for each sample, but gave {shape} for {len(labels)}")
        return xp.mean(found)

    def label_loss(logits: Reals, labels: Indices, with_slopes: bool) -> tuple[float, Reals]:
        if not with_slopes:
            return float(mean(logits.copy(), labels)), np.zeros(logits.shape)
        found, slopes = autograd.value_and_grad(mean)(logits, labels)
        return float(found), slopes

    # One sample more than classes, so that a mix-up of the two axes shows.
    logits = np.random.default_rng(0).uniform(0.1, 0.9, (classes, classes + 1))
    labels = np.arange(classes + 1) % classes
    label_loss(logits, labels, False)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Output seems independent of input")
            label_loss(logits, labels, True)
    except (InputError, UserWarning, TypeError) as error:
        raise InputError(
            f"{name} cannot be differentiated by the logits ({error}). Compute it with pennylane.numpy or qml.math."
        ) from error
    return label_loss
