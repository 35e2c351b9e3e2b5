"""The JSON Schema of scenario files, for editors."""

from typing import Any

from simfl.scenario.reading import PRESETS
from simfl.scenario.schema import KEYS, SECTIONS, Scenario, can_be_unset


def json_schema() -> dict[str, Any]:
    """For scenario and study files, in which every key is optional."""
    schema = Scenario.model_json_schema()
    del schema["required"]
    for name in filter(can_be_unset, KEYS):
        table, _, leaf = name.rpartition(".")
        entry = (schema["$defs"][SECTIONS[table].__name__] if table else schema)["properties"][leaf]
        entry["anyOf"].append({"const": "none"})
    schema["properties"] |= {
        "base": {"description": "A preset or a scenario file.", "type": "string", "examples": list(PRESETS)},
        "sweep": {"description": "A list of values for each swept key.", "type": "object"},
        "variants": {"description": "Named sets of changes.", "additionalProperties": {"$ref": "#"}},
    }
    return schema
