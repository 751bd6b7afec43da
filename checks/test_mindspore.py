"""netbrew.data against MindSpore itself.

It needs an environment of its own: `checks/with_mindspore -m pytest checks/test_mindspore.py`.
"""

import gzip
import inspect
import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from netbrew import data as ours
from tests.support.photos import encoded, example, photo, records, write_folder

dataset = pytest.importorskip("mindspore.dataset", reason="run it through checks/with_mindspore")
theirs = SimpleNamespace(**vars(dataset.vision) | vars(dataset.transforms) | vars(dataset))
LIBRARIES = (ours, theirs)

RANDOM = np.random.default_rng(0)
SHAPES = [(37, 50, 3), (64, 48, 3), (21, 21), (9, 120, 3), (375, 500, 3), (30, 40, 1), (1, 7, 3)]
NOISE = [RANDOM.integers(0, 256, shape, dtype=np.uint8) for shape in SHAPES]
SIZES = [7, 24, 100, (32, 24), (5, 90), (224, 224), (1, 1)]


def assert_same(make, *inputs, atol=0.0):
    got, expected = np.asarray(make(ours)(*inputs)), np.asarray(make(theirs)(*inputs))
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol=0, atol=atol)


def assert_same_rows(make):
    got, expected = (
        list(make(library).create_dict_iterator(num_epochs=1, output_numpy=True))
        for library in LIBRARIES
    )
    assert len(got) == len(expected) > 0
    for row, expected_row in zip(got, expected, strict=True):
        assert list(row) == list(expected_row)
        for name, value in row.items():
            np.testing.assert_array_equal(value, expected_row[name], strict=True)


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize(
    ("name", "levels"), [("BILINEAR", 0), ("NEAREST", 0), ("BICUBIC", 1), ("AREA", 1)]
)
def test_resize_of_arrays(size, name, levels):
    for pixels in NOISE:
        assert_same(lambda m: m.Resize(size, m.Inter[name]), pixels, atol=levels)
        assert_same(lambda m: m.Resize(size, m.Inter[name]), pixels / np.float32(255), atol=1e-4)


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("name", ["BILINEAR", "NEAREST", "BICUBIC", "ANTIALIAS"])
def test_resize_of_pillow_images(size, name):
    for pixels in NOISE[:4]:
        assert_same(lambda m: m.Resize(size, m.Inter[name]), Image.fromarray(pixels))


@pytest.mark.parametrize("size", [2, 7, 20, (8, 5), (22, 24), (24, 22), (23, 26)], ids=str)
def test_center_crop(size):
    for pixels in NOISE[:4]:
        assert_same(lambda m: m.CenterCrop(size), pixels)
        assert_same(lambda m: m.CenterCrop(size), Image.fromarray(pixels))


@pytest.mark.parametrize(
    ("make", "atol"),
    [
        (lambda m: m.ToTensor(), 0),
        (lambda m: m.HWC2CHW(), 0),
        (lambda m: m.Rescale(1 / 255, -0.5), 1e-7),
        (lambda m: m.Normalize([123.7, 116.3, 103.5], [58.4, 57.1, 57.4]), 1e-6),
        (lambda m: m.RandomColor((0.3, 0.3)), 1),
        (lambda m: m.RandomColor((1.9, 1.9)), 1),
        (lambda m: m.RandomHorizontalFlip(1.0), 0),
        (lambda m: m.RandomVerticalFlip(1.0), 0),
        (lambda m: m.RandomResizedCrop(16, (1, 1), (50 / 37, 50 / 37)), 0),
    ],
)
def test_image_transforms(make, atol):
    assert_same(make, NOISE[0], atol=atol)
    assert_same(make, Image.fromarray(NOISE[0]), atol=atol)


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (lambda m: m.OneHot(3), 1),
        (lambda m: m.OneHot(3), [[1], [2]]),
        (lambda m: m.OneHot(4, 0.1), 3),
        (lambda m: m.Fill(2.7), [1, 2]),
        (lambda m: m.PadEnd([3, 1], -1), [[1, 2]]),
        (lambda m: m.Mask(m.Relational.LE, 1), [0, 1, 2]),
        (lambda m: m.Slice([1, 0], -1), [[1, 2], [3, 4]]),
        (lambda m: m.Slice(None, slice(0, 1)), [[1, 2], [3, 4]]),
        (lambda m: m.Concatenate(0, np.array([9]), np.array([8])), [1, 2]),
        (lambda m: m.TypeCast(np.int32), [1.7, -2.9]),
    ],
)
def test_array_transforms(make, values):
    assert_same(make, np.array(values), atol=1e-15)


def test_a_pipeline_over_a_folder_of_jpegs(tmp_path):
    names = ["dog/2.jpg", "dog/10.jpg", "cat/b.jpg", "cat/a.jpg", "Zebra/z.jpg"]
    jpegs = {name: encoded(photo(60 + i, 90 - 9 * i, i), "JPEG") for i, name in enumerate(names)}
    folder = str(write_folder(tmp_path, jpegs))

    def pipeline(m):
        steps = [m.Decode(), m.Resize(40), m.CenterCrop(33), m.ToTensor()]
        images = m.ImageFolderDataset(folder, shuffle=False).map(steps, "image")
        return images.map(m.OneHot(3), "label").repeat(2).batch(4)

    assert_same_rows(pipeline)
    assert_same_rows(
        lambda m: m.ImageFolderDataset(folder, shuffle=False, num_shards=2, shard_id=1)
    )


def test_where_map_puts_its_columns():
    def source(m):
        return m.NumpySlicesDataset(([1], [2], [3]), ["a", "b", "c"])

    assert_same_rows(lambda m: source(m).map(lambda x: x * 10))
    assert_same_rows(lambda m: source(m).map(lambda x: x * 10, ["b"], ["z"]))
    assert_same_rows(lambda m: source(m).map(m.Duplicate(), ["b"], ["y", "z"]))
    assert_same_rows(lambda m: source(m).map(lambda x, y: x - y, ["c", "b"], ["z"]))


def test_generators():
    assert_same_rows(lambda m: m.GeneratorDataset((n for n in (1, 2)), ["a"]).repeat(2))
    assert_same_rows(lambda m: m.GeneratorDataset([(1, 2.5)], ["a", "b"]).project(["b", "a"]))
    assert_same_rows(lambda m: m.GeneratorDataset(lambda: iter(["a", "bc"]), "a").batch(2))


SCHEMA = {
    "numRows": 2,
    "columns": {
        "label": {"type": "int64", "rank": 0},
        "image": {"type": "uint8", "rank": 1},
        "box": {"type": "float32", "rank": 2, "shape": [2, 2]},
        "name": {"type": "string", "rank": 0},
    },
}


@pytest.mark.parametrize("schema", [None, SCHEMA])
@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_tfrecords(tmp_path, schema, compression):
    content = records(
        example(label=[i - 1], image=[b"\xff\0" * (i + 1)], box=[0.5, 1, 2, i], name=[b"cat"])
        for i in range(3)
    )
    path, schema_path = tmp_path / "train.data", tmp_path / "schema.json"
    path.write_bytes(gzip.compress(content) if compression else content)
    schema_path.write_text(json.dumps(schema))
    assert_same_rows(
        lambda m: m.TFRecordDataset(
            [str(path)], schema and str(schema_path), shuffle=False, compression_type=compression
        )
    )


def test_every_keyword_is_taken():
    def keywords(thing):
        function = thing.__init__ if inspect.isclass(thing) else thing
        return list(inspect.signature(function).parameters)

    for name in set(ours.__all__) - {"Dataset", "config", "Inter", "Relational", "Shuffle"}:
        if hasattr(theirs, name):
            assert keywords(getattr(ours, name)) == keywords(getattr(theirs, name)), name
    for name, kind in {"map": "MapDataset", "batch": "BatchDataset"}.items():
        taken = keywords(getattr(dataset.engine.datasets, kind))[2:]
        assert set(taken) == set(keywords(getattr(ours.Dataset, name))[1:])


def test_their_own_types_in_our_calls(tmp_path):
    import mindspore

    values = np.array([0, 1, 2])
    assert_same(lambda m: m.TypeCast(mindspore.float16), values)
    assert_same(lambda m: m.Mask(theirs.Relational.GE, 1, mindspore.int32), values)
    assert_same(lambda m: m.ToTensor(mindspore.float32), NOISE[0])
    assert_same(lambda m: m.Resize(9, theirs.Inter.NEAREST), NOISE[0])
    assert_same_rows(lambda m: m.GeneratorDataset([(np.int32(1),)], ["a"], [mindspore.int32]))
    schema = dataset.Schema()
    schema.add_column("n", de_type=mindspore.int64, shape=[1])
    (tmp_path / "r").write_bytes(records(example(n=[n]) for n in range(4)))
    files = [str(tmp_path / "r")]
    assert_same_rows(lambda m: m.TFRecordDataset(files, schema, shuffle=False))
    options = {"shuffle": theirs.Shuffle.FILES, "num_shards": 3, "shard_equal_rows": True}
    for shard in range(3):
        sizes = (len(list(m.TFRecordDataset(files, shard_id=shard, **options))) for m in LIBRARIES)
        assert list(sizes) == [2, 2]


def test_functions_of_batches():
    def source(m):
        return m.NumpySlicesDataset(([1, 2, 3, 4, 5], [6, 7, 8, 9, 0]), ["a", "b"], shuffle=False)

    def numbered(values, info):
        return values, [value + 10 * info.get_batch_num() for value in values]

    columns = {"input_columns": ["b"], "output_columns": ["y", "z"]}
    assert_same_rows(lambda m: source(m).batch(2, per_batch_map=numbered, **columns).repeat(2))
    assert_same_rows(lambda m: source(m).batch(2, per_batch_map=lambda a, b, info: (b, a)))
    assert_same_rows(lambda m: source(m).batch(lambda info: info.get_batch_num() + 1))
    assert [source(m).repeat().batch(2).get_dataset_size() for m in LIBRARIES] == [3, 3]
