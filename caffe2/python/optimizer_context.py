"""Choosing an optimiser for the parameters that are made in a block."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from netbrew.builder.parameters import scoped_optimizers
from netbrew.builder.scopes import setting

DEFAULT_OPTIM = "DEFAULT"


def UseOptimizer(modifier_or_dict: Any) -> AbstractContextManager[None]:
    """Takes one optimiser, or a mapping from tags such as "WEIGHT" and "BIAS" to optimisers."""
    given = modifier_or_dict
    by_tag = given if isinstance(given, Mapping) else {DEFAULT_OPTIM: given}
    return setting(scoped_optimizers, {**(scoped_optimizers.get() or {}), **by_tag})
