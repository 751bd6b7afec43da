import numpy as np
import pytest

from caffe2.python import core, schema, workspace
from caffe2.python.schema import List, Map, Scalar, Struct

RECORD = Struct(
    ("id", np.int64),
    ("user:place", Scalar((np.float32, 2))),
    ("user:features", Map(np.int32, np.float32)),
)
NAMES = [
    "id",
    "user:place",
    *(f"user:features:{n}" for n in ("lengths", "values:keys", "values:values")),
]


def test_fields_are_found_by_attribute_path_and_position():
    assert RECORD.field_names() == NAMES
    assert RECORD.user.features.keys is RECORD["user:features:values:keys"]
    assert (RECORD[1].features.slice(), RECORD.user.place.id()) == (slice(2, 5), 1)
    assert RECORD["user:place", 0].field_names() == ["user:place", "id"]
    assert "user:features" in RECORD and "user:age" not in RECORD
    assert List(np.int32).items.dtype == np.int32


def test_the_columns_give_the_record_back():
    again = schema.from_column_list(NAMES, RECORD.field_types())
    assert again == RECORD and isinstance(again.user.features, List)


def test_structs_add_and_subtract_at_any_depth():
    age = Struct(("user:age", np.int32))
    assert (RECORD + age).field_names() == [*NAMES, "user:age"]
    assert RECORD + age - age == RECORD
    with pytest.raises(TypeError, match="'id'"):
        RECORD + RECORD["id",]


def test_arrays_go_through_a_workspace():
    blobs = schema.NewRecord(core.Net("records"), RECORD)
    schema.FeedRecord(blobs, schema.from_blob_list(RECORD, [7, [], [2], [4, 5], [0.5, 1.5]]))
    fetched = schema.FetchRecord(blobs, throw_on_type_mismatch=True)
    assert (fetched.id().tolist(), fetched.user.place().shape) == ([7], (0, 2))
    assert fetched.user.features.values().tolist() == [0.5, 1.5]


def test_a_net_with_records_is_bound_to_other_blobs():
    net = core.Net("square")
    x = net.set_input_record(Struct(("x", np.float32))).x()
    net.set_output_record(Struct(("y", net.Sqr(x, "y"))))
    assert (net.external_inputs, net.external_outputs) == ([f"{net}/x"], ["y"])
    given = Struct(("x", core.BlobReference("mine")), ("unused", core.BlobReference("other")))
    bound, names = core.clone_and_bind_net(net, "bound", "inner/", inputs=given)
    assert names == {str(x): "mine", "y": "inner/y"}
    workspace.FeedBlob("mine", np.float32([3]))
    workspace.RunNetOnce(bound)
    assert schema.FetchRecord(bound.output_record()).y().tolist() == [9]
