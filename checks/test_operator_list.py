"""The docs' list of missing operators is true."""

import json
import re

from docs.list_operators import MISSING_HEADING, PAGE
from interpreter.registry import operators


def test_it_names_every_recorded_operator_that_is_missing_and_none_that_is_here(shared):
    listed = set(re.findall(r"`(\w+)`", PAGE.read_text("utf-8").split(MISSING_HEADING)[1]))
    tiers = json.loads((shared / "conformance" / "tiers.json").read_text())
    assert {name for tier in tiers.values() for name in tier} - set(operators()) <= listed
    assert not listed & set(operators())
