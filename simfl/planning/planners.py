"""The built-in planners, by name."""

from typing import Any

PLANNERS: dict[str, Any] = {}
