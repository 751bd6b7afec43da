import numpy as np
import pytest

import netbrew
from netdef.arguments import make_operator
from netdef.errors import OperatorError
from netdef.formats.blobs import deserialize_blob, serialize_blob
from tests.support.single import f32, run_operator
from tests.support.worked import do


@pytest.mark.parametrize(("kind", "dtype"), [("Int", "i4"), ("Long", "i8"), ("String", str)])
def test_an_index_numbers_new_keys_until_it_is_frozen(kind, dtype):
    ws = netbrew.Workspace()
    ws["early"], ws["late"] = np.array([[7, 3], [7, 9]], dtype), np.array([9, 4], dtype)
    do(ws, f"{kind}IndexCreate", "", "index")
    assert do(ws, "IndexGet", "index early", "y") == [[[1, 2], [1, 3]]]
    ws.run(make_operator("IndexFreeze", ["index"], ["index"]))
    ws["index"] = deserialize_blob(serialize_blob("index", ws["index"]))
    assert do(ws, "IndexGet", "index late", "y") == [[3, 0]]
    assert do(ws, "IndexSize", "index", "y") == [4]
    do(ws, "IndexStore", "index", "keys")
    do(ws, "IndexLoad", "index keys", "index", skip_first_entry=True)
    assert do(ws, "IndexGet", "index late", "y") == [[2, 0]]


def test_an_index_that_would_overflow_stays_as_it_was():
    ws = netbrew.Workspace()
    ws["keys"] = np.int64([5, 6, 7])
    do(ws, "LongIndexCreate", "", "index", max_elements=3)
    with pytest.raises(OperatorError, match="max_elements of 3"):
        do(ws, "IndexGet", "index keys", "y")
    assert do(ws, "IndexSize", "index", "y") == [1]


def test_a_map_survives_saving():
    ws = netbrew.Workspace()
    ws["keys"], ws["values"] = np.int64([7, 3, 7]), np.int32([1, 2, 3])
    do(ws, "KeyValueToMap", "keys values", "map")
    ws["map"] = deserialize_blob(serialize_blob("map", ws["map"]))
    assert do(ws, "MapToKeyValue", "map", "keys values") == [[3, 7], [2, 1]]


def test_samples_follow_their_weights():
    weights = np.tile(f32([1, 0, 3]), (4000, 1))
    columns, values = run_operator("WeightedSample", weights, weights * 2, outputs=2)
    np.testing.assert_array_equal(values, f32([2, 0, 6])[columns])
    drawn = run_operator("WeightedMultiSampling", f32([1, 1, 4]), num_samples=4000)
    for indices in columns.ravel(), drawn:
        np.testing.assert_allclose(np.bincount(indices), [1000, 0, 3000], rtol=0.1)
