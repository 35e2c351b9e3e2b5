import tomllib
from pathlib import Path

import jsonschema
import pytest

from simfl.scenario.json_schema import json_schema

VALIDATOR = jsonschema.Draft202012Validator(json_schema())
ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ('"radio.snr_db" = 3', True),
        ('"radio.snr_db" = "high"', False),
        ('"radio.snr" = 3', False),
        ('"data.classes" = "none"', True),
        ('radio.snr_log = "logs/*.csv"', True),
        ('"cpu.policy.v" = 3', True),
        ('[cpu]\n"policy.v" = 3', True),
        ('"radio.snr_db.v" = 3', False),
        ('[variants.a]\n"radio.snr_db" = 3', True),
    ],
)
def test_keys_in_every_spelling(text, valid):
    assert VALIDATOR.is_valid(tomllib.loads(text)) == valid


def test_the_projects_own_files_are_valid():
    files = [*ROOT.glob("models/**/*.toml"), *ROOT.glob("analysis/**/*.toml")]
    assert files
    for file in files:
        VALIDATOR.validate(tomllib.loads(file.read_text()))
