"""The built-in planners, by name."""

from typing import Any

from simfl.planning.matching import Matching

PLANNERS: dict[str, Any] = {"matching": Matching}
