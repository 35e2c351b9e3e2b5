"""A scenario's compressor, with its answer checked and its bits counted."""

import math

import numpy as np

from simfl.errors import InputError
from simfl.learning.compression import COMPRESSORS, Compressed, Context, send_all, sign_mask
from simfl.models.interface import Parameters
from simfl.plugins import choose, plugin_name
from simfl.scenario import Scenario


class Uploader:
    def __init__(self, scenario: Scenario, layers: tuple[slice, ...]) -> None:
        self._scenario, self._layers = scenario, layers
        self._compress = choose("upload.compressor", scenario.upload.compressor, COMPRESSORS)
        self.built_in = self._compress in COMPRESSORS.values()
        masks, blend = self._compress is sign_mask, scenario.upload.blend
        self.blend = blend if blend is not None else 0.9 if masks else 1.0
        self.ideal_reference = masks and scenario.upload.reference == "ideal"
        self.needs_reference = self._compress is not send_all or self.blend < 1

    def expected_bits(self) -> tuple[float, ...]:
        """The size of a first upload. A user's compressor is not tried out, as it may keep count of its calls."""
        change = np.random.default_rng(0).standard_normal(self._layers[-1].stop)
        context = Context(self._scenario, 0, 0, 1, 0.0, self._layers, None, {})
        return (self._compress if self.built_in else send_all)(change, context).layer_bits(self._layers)

    def upload(self, change: Parameters, context: Context) -> tuple[Parameters | None, tuple[float, ...]]:
        """The change as the server will read it, or None, and its bits by layer."""
        answer = self._compress(change, context)
        if answer is None:
            return None, (0.0,) * len(self._layers)
        if not self.built_in:
            answer = self._checked(answer, change)
        values = answer.values if answer.sent is None else answer.values * answer.sent
        return values, answer.layer_bits(self._layers)

    def _checked(self, answer: object, change: Parameters) -> Compressed:
        if isinstance(answer, np.ndarray):
            answer = Compressed(answer, None if answer.all() else answer != 0)
        if not isinstance(answer, Compressed):
            raise self._fault(f"{answer!r:.80} instead of an array, a Compressed or None")
        values, sent = np.asarray(answer.values), answer.sent
        if values.shape != change.shape or values.dtype.kind not in "fiu":
            raise self._fault(f"{values.dtype} values of shape {values.shape}, not numbers of shape {change.shape}")
        if not np.isfinite(values).all():
            raise self._fault("values that are not finite")
        if sent is not None and (np.shape(sent) != change.shape or np.asarray(sent).dtype != bool):
            raise self._fault(f"a `sent` that is not a boolean array of shape {change.shape}")
        if not (0 < answer.bits_per_value < math.inf and 0 <= answer.header_bits < math.inf):
            raise self._fault(f"{answer.bits_per_value} bits per value and {answer.header_bits} header bits")
        return answer._replace(values=values.astype(change.dtype))

    def _fault(self, answer: str) -> InputError:
        return InputError(f"upload.compressor = {plugin_name(self._scenario.upload.compressor)} returned {answer}")
