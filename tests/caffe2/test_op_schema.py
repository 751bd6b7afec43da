import pytest

from caffe2.python import workspace

OpSchema = workspace.C.OpSchema


@pytest.mark.parametrize(
    ("kind", "calculated", "most"),
    [("FC", 1, 1), ("Concat", 2, 2), ("Print", 0, 0), ("TopK", -1, 3), ("Split", -1, OpSchema.inf)],
)
def test_it_counts_outputs_as_caffe2_does(kind, calculated, most):
    schema = OpSchema.get(kind)
    assert (schema.CalculateOutput(1), schema.max_output) == (calculated, most)


def test_it_describes_inputs_and_arguments():
    conv = OpSchema.get("Conv")
    assert (conv.min_input, conv.max_input) == (2, 3) and not conv.num_inputs_allowed(4)
    assert {"legacy_pad", "group"} <= {argument.name for argument in conv.args}
    assert OpSchema.get("Mystery") is None
