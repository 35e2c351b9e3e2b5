"""The parameter-shift rules of a gate table: which angles to shift, by how much, and how to weigh the results."""

import math
from typing import NamedTuple

import numpy as np

from simfl.models.quantum.arrays import Indices, Reals
from simfl.models.quantum.gate_table import GateTable

Rule = list[tuple[float, float]]
"""Pairs of a shift s and a coefficient c, such that f′(ω) = Σ c · [f(ω + s) − f(ω − s)]."""

# A rotation by θ has ω = θ/2, so these are the usual shifts of θ by π/2 and, under a control, also by 3π/2.
_PHASE: Rule = [(math.pi / 2, 0.5)]
_ROTATION: Rule = [(math.pi / 4, 1.0)]
_CONTROLLED_ROTATION: Rule = [(math.pi / 4, 0.5 + 8**-0.5), (3 * math.pi / 4, 8**-0.5 - 0.5)]


class Shifts(NamedTuple):
    """The *variants* of one stage, each of which is the circuit with one angle shifted. They are in order of factor."""

    stage: int
    places: Indices
    """For each variant, the gate and the factor that it shifts."""

    angles: Reals
    coefficients: Reals


def shift_variants(table: GateTable, layers: int, by_inputs: bool, of_states: bool = False) -> list[Shifts]:
    """List the variants of the encoder and of each layer that give the slopes by the weights and, if asked, inputs.

    The rules are for expectations, unless `of_states` asks for those of the state vector itself.
    """
    trained = np.zeros(len(table.offsets), bool)
    trained[table.term_factors()[(table.term_weights >= 0) | by_inputs]] = True
    found = []
    for stage in range(layers + 1):
        variants = [
            (gate, factor, sign * shift, sign * coefficient)
            for gate in range(*table.gate_bounds[stage : stage + 2])
            for factor in range(*table.factor_bounds[gate : gate + 2])
            if trained[factor]
            for shift, coefficient in (_PHASE if of_states else _rule(table, gate, factor))
            for sign in (1, -1)
        ]
        columns = np.array(variants).reshape(-1, 4)
        found.append(Shifts(stage, columns[:, :2].astype(np.int64, order="C"), *columns[:, 2:].T.copy()))
    return found


def _rule(table: GateTable, gate: int, factor: int) -> Rule:
    if table.forms[factor, 0].any():
        return _PHASE
    return _ROTATION if table.wiring[gate, 0] == table.wiring[gate, 1] else _CONTROLLED_ROTATION
