"""Calls as MindSpore's tutorials make them. checks/test_mindspore.py makes them with MindSpore."""

import enum
import json

import numpy as np
import pytest

from netbrew import data
from tests.support.photos import example, records, write_folder


def their_type(name):
    return type("Type", (), {"__module__": "mindspore.typing", "__repr__": lambda _: name})()


def rows(dataset):
    return [[x.tolist() for x in row] for row in dataset.create_tuple_iterator(do_copy=False)]


def pairs():
    return data.NumpySlicesDataset(([1, 2, 3], [4, 5, 6]), ["a", "b"], shuffle=data.Shuffle.FALSE)


def test_their_types_and_enums():
    int32, ones = their_type("mindspore.int32"), np.ones((1, 1, 1), np.uint8)
    greater = enum.IntEnum("Relational", "EQ NE GT", start=0).GT
    assert data.TypeCast(int32)(ones).dtype == np.int32
    assert data.TypeCast(their_type("mindspore.string_"))([7]).tolist() == ["7"]
    assert data.ToTensor(their_type("mindspore.float16"))(ones).dtype == np.float16
    np.testing.assert_array_equal(
        data.Mask(greater, 1, int32)([1, 2]), np.int32([0, 1]), strict=True
    )
    assert next(iter(data.GeneratorDataset([(1.0,)], "a", [int32])))[0].dtype == np.int32


def test_keywords_that_only_tune_their_processes_change_nothing():
    source = data.GeneratorDataset([(1,), (2,)], ["a"], None, None, 2, 1, False, max_rowsize=16)
    tuning = {"python_multiprocessing": True, "max_rowsize": [8, 8]}
    doubled = source.map(lambda x: 2 * x, cache=None, offload=False, **tuning)
    assert rows(doubled.batch(2, **tuning)) == [[[2, 4]]]


def test_keywords_that_would_change_the_rows_are_refused():
    with pytest.raises(ValueError, match="does not provide 'cache'"):
        pairs().map(abs, cache=object())
    with pytest.raises(ValueError, match="does not provide 'collate_fn'"):
        data.GeneratorDataset([(1,)], "a", collate_fn=list)
    with pytest.raises(TypeError, match="sampler must be an iterable"):
        data.NumpySlicesDataset([1], sampler=object())


def test_a_function_of_each_batch():
    def numbered(values, info):
        return values, [100 * info.get_epoch_num() + info.get_batch_num()] * len(values)

    batches = pairs().batch(2, per_batch_map=numbered, input_columns="b", output_columns=["b", "n"])
    assert batches.get_col_names() == ["b", "n", "a"]
    assert rows(batches) == [[[4, 5], [0, 0], [1, 2]], [[6], [1], [3]]]
    epochs = batches.create_dict_iterator(output_numpy=True)
    assert [[row["n"][0] for row in epochs] for _ in range(2)] == [[0, 1], [100, 101]]


def test_batches_that_grow_and_a_repeat_without_end():
    growing = pairs().batch(lambda info: info.get_batch_num() + 1)
    assert (rows(growing), growing.get_dataset_size()) == ([[[1], [4]], [[2, 3], [5, 6]]], 2)
    assert pairs().repeat().get_dataset_size() == 3


def test_shards_of_equal_rows_and_a_schema_object(tmp_path):
    class Schema:
        def to_json(self):
            return json.dumps({"columns": [{"name": "n", "type": "int32", "rank": 0}]})

    (tmp_path / "r").write_bytes(records(example(n=[n]) for n in range(4)))
    options = {"shuffle": False, "num_shards": 3, "shard_equal_rows": True}
    shards = [
        data.TFRecordDataset(tmp_path / "r", Schema(), shard_id=n, **options) for n in range(3)
    ]
    assert list(map(rows, shards)) == [[[0], [3]], [[1], [0]], [[2], [1]]]


def test_files_are_decrypted(tmp_path):
    write_folder(tmp_path, {"cat/a.png": b"secret"})
    images = data.ImageFolderDataset(tmp_path, decrypt=lambda path: path[-5:].encode())
    assert rows(images) == [[list(b"a.png"), 0]]


def test_a_source_without_a_length_is_told_so():
    class Source:
        def __getitem__(self, index):
            return (index,)

    with pytest.raises(TypeError, match="must have __len__, and this Source has none"):
        data.GeneratorDataset(Source(), "a")
    with pytest.raises(TypeError, match="must have __len__, and this generator has none"):
        data.NumpySlicesDataset(n for n in [1])
