"""The direction of the last round, with which compressors compare a change and steps are blended."""

import numpy as np

from simfl.learning.layout import read_only
from simfl.models.interface import Parameters


class References:
    """The last round's change to the model, and what is gathered for the next.

    `current` is replaced each round and never changed, so a job can hold on to it.
    """

    def __init__(self, weights: Parameters, *, ideal: bool) -> None:
        self.current: dict[str, Parameters] = {}
        self.gathered = {"start": weights}
        self._ideal = ideal

    def for_compressor(self, held: dict[str, Parameters], size: int) -> Parameters | None:
        """Give the reference that a job downloaded, cut to the weights that it trains."""
        reference = held.get("ideal" if self._ideal else "last_change")
        return None if reference is None else read_only(reference[:size])

    def note(self, change: Parameters) -> None:
        """Note a change as it was before compression. Only its signs are used, so a sum serves as the mean."""
        if self._ideal:
            self.gathered.setdefault("unmasked", np.zeros_like(self.gathered["start"]))[: len(change)] += change

    def end_round(self, weights: Parameters) -> None:
        """Make the round's change to the global model the new reference."""
        # A round that changed nothing gives no direction. An older one could keep every device silent for ever.
        change = weights - self.gathered["start"]
        self.current = {"last_change": change} if change.any() else {}
        if "unmasked" in self.gathered:
            self.current["ideal"] = self.gathered["unmasked"]
        self.gathered = {"start": weights}
