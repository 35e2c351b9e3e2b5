"""The place that picks a scenario's model. Each kind is imported only when it is used."""

from simfl.data.dataset import Dataset
from simfl.models.interface import Model
from simfl.plugins import load_plugin
from simfl.scenario import Scenario
from simfl.scenario.sections.model import CLASSICAL_KINDS


def build_model(scenario: Scenario, dataset: Dataset) -> Model:
    kind = load_plugin("model.kind", scenario.model.kind)
    if kind in CLASSICAL_KINDS:
        from simfl.models.dense import DenseNetwork

        return DenseNetwork(dataset, scenario.model.hidden if kind == "mlp" else [])
    if callable(kind):
        from simfl.models.torch_module import TorchModel, is_torch_module

        if is_torch_module(kind):
            return TorchModel(dataset, kind)
    from simfl.models.quantum import build_quantum_model

    return build_quantum_model(scenario, dataset, kind if callable(kind) else None)
