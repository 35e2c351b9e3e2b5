"""Measurements in the middle of a circuit, deferred to its end: a result's gate gets a quantum control."""

from collections.abc import Iterable, Iterator
from typing import Any

import pennylane as qml

from simfl.errors import InputError


def is_measurement(operation: Any) -> bool:
    return type(operation).__name__.startswith("MidMeasure")


def deferred(operations: Iterable[Any]) -> Iterator[Any]:
    """Give gates with the same readings, provided that `measured_wires` finds no fault."""
    for operation in operations:
        if isinstance(operation, qml.ops.Conditional):
            wires = [measurement.wires[0] for measurement in operation.meas_val.measurements]
            for results, applies in operation.meas_val.branches.items():
                if applies:
                    yield qml.ctrl(operation.base, wires, control_values=results)
        elif not is_measurement(operation):
            yield operation


def measured_wires(name: str, operations: Iterable[Any]) -> set[int]:
    """Give the wires that are measured, and refuse a circuit whose measurements cannot be deferred."""
    measured: set[int] = set()
    for operation in operations:
        if again := measured & set(operation.wires) if operation.name != "Barrier" else None:
            raise InputError(
                f"{name} applies {operation.name} to wire {min(again)} after measuring it. A measured qubit must be "
                "left alone, in later layers too: a layer's argument `depth` can choose its wires"
            )
        if is_measurement(operation):
            if operation.reset or operation.postselect is not None:
                raise InputError(
                    f"{name} measures wire {operation.wires[0]} with a reset or postselection, which is not supported"
                )
            measured |= set(operation.wires)
    return measured
