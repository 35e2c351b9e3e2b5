"""The scenario reference and its JSON Schema, both generated from the keys' declarations."""

import json
from typing import Any

from simfl.scenario.keys import OneOf, PerDevice, When
from simfl.scenario.reading import PRESETS
from simfl.scenario.schema import ALTERNATIVES, KEYS, SECTIONS, Scenario, can_be_unset, markers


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


def markdown_reference() -> str:
    """A table of keys for each section."""
    lines = []
    for table in ("", *SECTIONS):
        lines += [f"### [{table}]", "", f"{SECTIONS[table].__doc__}", ""] if table else ["### Top level", ""]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        lines += [_row(name) for name in KEYS if name.rpartition(".")[0] == table]
        lines.append("")
    return "\n".join(lines)


def _row(name: str) -> str:
    field = KEYS[name]
    sentences = [field.description or ""]
    sentences += [f"One of `{one.describe().replace(', ', '`, `')}`." for one in markers(name, OneOf)]
    sentences += ["Per device."] * len(markers(name, PerDevice))
    for group in ALTERNATIVES:
        if name in group:
            sentences.append(f"Replaces {' and '.join(f'`{other}`' for other in group if other != name)}.")
    if conditions := markers(name, When):
        sentences.append(f"*Applies when {' and '.join(condition.words for condition in conditions)}.*")
    default = "unset" if field.default is None else f"`{_toml(field.default)}`"
    meaning = " ".join(sentences).replace("|", r"\|")
    return f"| `{name.rpartition('.')[2]}` | {default} | {meaning} |"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {_toml(entry)}" for name, entry in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return f"{value:g}" if isinstance(value, float) else json.dumps(value)
