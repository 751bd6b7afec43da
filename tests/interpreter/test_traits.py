import subprocess
import sys

import pytest

from interpreter.registry import operator, operators, traits_of
from netdef.integrity import layer_weights
from netdef.proto import NetDef, OperatorDef


def test_the_checks_of_files_take_the_same_inputs_for_weights():
    names, disagreeing = ["a_w", "b_w", "c_w"], []
    for kind, traits in operators().items():
        found = layer_weights(NetDef(op=[OperatorDef(type=kind, input=names)]))
        # Only its name can tell that a Gather's table is learned.
        if found != names[traits.weights] and "Gradient" not in kind and kind != "Gather":
            disagreeing.append(kind)
    assert not disagreeing


def test_an_unknown_operator_has_no_traits():
    assert (traits_of("Mystery").layer, traits_of("Mystery").moves) == (None, False)


def test_a_misspelt_trait_is_refused():
    with pytest.raises(TypeError, match="movs"):
        operator("Mystery", movs=True)(lambda x: x)


def test_a_usual_operator_imports_only_a_few_families():
    script = "import sys, interpreter.registry as r; r.operators()['Conv']; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "interpreter.ops.conv" in imported and "interpreter.ops.losses" not in imported
