"""Jobs in flight, from their download until the server has heard how they ended."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simfl.learning.interface import Order
from simfl.learning.layout import Parts
from simfl.learning.trainer import Result
from simfl.learning.workers import Call
from simfl.models.interface import Parameters


@dataclass
class LocalJob:
    """What a job downloaded and, once it has finished, what it uploads."""

    order: Order
    model: Parts
    downloaded: dict[str, Parameters]
    references: dict[str, Parameters]
    call: Call | None = None
    """Its training, until the job has finished."""

    result: Result | None = None
    update: Parts | None = None
    """Its change as the server will read it, and its running statistics."""

    sent: dict[str, Parameters] = field(default_factory=dict)

    def state(self) -> dict[str, Any]:
        """Give its arrays. A job that has not finished is trained again from them."""
        return {
            "order": np.array([-1 if number is None else number for number in self.order]),
            "finished": np.array(self.call is None),
            "model": self.model._asdict(),
            "downloaded": self.downloaded,
            "references": self.references,
            "update": self.update and self.update._asdict(),
            "sent": self.sent,
        }

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "LocalJob":
        """Make a job again from its `state`."""
        numbers: list[Any] = [None if number < 0 else number for number in state["order"].tolist()]
        job = cls(Order(*numbers), Parts(**state["model"]), state.get("downloaded", {}), state.get("references", {}))
        job.update, job.sent = Parts(**state["update"]) if "update" in state else None, state.get("sent", {})
        return job
