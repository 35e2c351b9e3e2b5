"""The place that picks a scenario's model. Each kind is imported only when it is used."""

import warnings

from simfl.data.dataset import Dataset
from simfl.errors import Notice
from simfl.models.interface import Model
from simfl.plugins import load_plugin
from simfl.scenario import Scenario
from simfl.scenario.combinations import unmet_condition
from simfl.scenario.keys import When
from simfl.scenario.reading import PRESETS, resolve
from simfl.scenario.schema import KEYS, markers
from simfl.scenario.sections.model import CIRCUIT, CLASSICAL_KINDS, LAYERED, ON_QPU


def build_model(scenario: Scenario, dataset: Dataset) -> Model:
    kind = load_plugin("model.kind", scenario.model.kind)
    if kind in CLASSICAL_KINDS:
        from simfl.models.dense import DenseNetwork

        return DenseNetwork(dataset, scenario.model.hidden if kind == "mlp" else [])
    if callable(kind):
        from simfl.models.torch_module import TorchModel, is_torch_factory, is_torch_module

        if is_torch_module(kind) or is_torch_factory(kind):
            _notice_circuit_keys(scenario)
            return TorchModel(dataset, kind)
    from simfl.models.quantum import build_quantum_model

    return build_quantum_model(scenario, dataset, kind if callable(kind) else None)


def _notice_circuit_keys(scenario: Scenario) -> None:
    """Until it is loaded, a plug-in may be a circuit, so reading the scenario could not say that these are idle."""
    names = [
        name
        for name in KEYS
        if {CIRCUIT, LAYERED, ON_QPU} & set(markers(name, When)) and not unmet_condition(scenario, name)
    ]
    # What the nearest preset holds is not the user's choice.
    presets = (resolve(preset).scenario for preset in PRESETS)
    changed = min(([name for name in names if scenario.get(name) != preset.get(name)] for preset in presets), key=len)
    for name in changed:
        warnings.warn(f"{name} has no effect here: model.kind is a torch module, not a circuit", Notice, stacklevel=2)
