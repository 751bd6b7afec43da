import gzip
import io
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netbrew import data
from netbrew.data.records import masked_checksum, parse_example, read_records
from netdef.errors import FormatError, InputError, LimitError
from tests.support.photos import encoded, example, photo, record_header, records

PAYLOADS = [example(label=[i - 1], box=[0.5, 1.0, 2.0, i], name=[b"cat\0"]) for i in range(3)]
FILE = records(PAYLOADS)
quick = settings(derandomize=True, max_examples=100, deadline=None)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "train.data").write_bytes(FILE)
    return tmp_path / "train.data"


def schema_beside(path, columns, encoding="utf-8", **rest):
    path.with_suffix(".json").write_text(json.dumps({"columns": columns, **rest}), encoding)
    return path.with_suffix(".json")


def parsed(content):
    return [record.features() for record in read_records(io.BytesIO(content), "file")]


def test_the_checksum_is_masked_crc32c():
    assert masked_checksum(b"123456789") == (0x2507C60D + 0xA282EAD8) % 2**32  # E3069283, rotated


def test_without_a_schema(path):
    row = next(data.TFRecordDataset(path, shuffle=False).create_dict_iterator(output_numpy=True))
    assert [(name, value.dtype, value.tolist()) for name, value in row.items()] == [
        ("box", np.float32, [0.5, 1, 2, 0]),
        ("label", np.int64, [-1]),
        ("name", np.uint8, list(b"cat\0")),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_with_a_schema(path, encoding):
    columns = {
        "label": {"type": "int32", "rank": 0},
        "box": {"type": "float32", "rank": 2, "shape": [2, -1]},
        "name": {"type": "string", "rank": 0},
    }
    schema = schema_beside(path, columns, encoding, numRows=2)
    _, (label, box, name) = data.TFRecordDataset(path, schema, list(columns), shuffle=False)
    assert (label.dtype, label.tolist(), name.tolist()) == (np.int32, 0, "cat")
    assert box.tolist() == [[0.5, 1], [2, 1]]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"box": {"type": "float32", "shape": [3]}}, "record 0: 'box' does not fit"),
        ({"box": {"type": "int64"}}, "not all int64"),
        ([{"name": "age", "type": "int64"}], "no feature 'age'; it has 'label'"),
        ({"box": {"type": "float32", "shape": [float("inf")]}}, "not a JSON schema"),
        ({"box": {"rank": 1}}, "lacks the key 'type'"),
        ({"box": {"type": "colour"}}, "not a JSON schema"),
    ],
)
def test_a_schema_that_does_not_fit(path, columns, message):
    with pytest.raises(FormatError, match=message):
        list(data.TFRecordDataset(path, schema_beside(path, columns), shuffle=False))


def test_patterns_gzip_and_shuffling(tmp_path):
    for part in range(3):
        content = records(example(n=[10 * part + i]) for i in range(10))
        (tmp_path / f"{part}.gz").write_bytes(gzip.compress(content))

    def read(shuffle):
        return [n.item() for [n] in data.TFRecordDataset(tmp_path / "*.gz", shuffle=shuffle)]

    assert read(False) == sorted(read(True)) == list(range(30)) != read(True)
    assert [n % 10 for n in read(data.Shuffle.FILES)] == list(range(10)) * 3
    with pytest.raises(InputError, match="no such file"):
        data.TFRecordDataset(tmp_path / "*.data")


@pytest.mark.parametrize(("steps", "axis"), [([], 2), ([data.ToTensor()], 0)])
@pytest.mark.parametrize("to_pil", [False, True])
def test_rgb_to_bgr_in_a_pipeline(path, steps, axis, to_pil):
    path.write_bytes(records(example(image=[encoded(photo(seed=i))], label=[i]) for i in range(3)))
    schema = schema_beside(path, {"image": {"type": "uint8", "rank": 1, "t_impl": "cvmat"}})
    source = data.TFRecordDataset([path], schema, columns_list=["image"], shuffle=False)
    steps = [data.Decode(to_pil), data.Resize([8, 8]), *steps]
    rgb, bgr = (
        [row["image"].asnumpy() for row in source.map(ops, ["image"]).create_dict_iterator(1)]
        for ops in (data.Compose(steps), data.Compose([*steps, data.RgbToBgr()]))
    )
    assert len(rgb) == 3
    np.testing.assert_array_equal(bgr, np.flip(rgb, axis + 1))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILE[:-9] + b"?" + FILE[-8:], "train.data, record 2: the checksum does not match"),
        (FILE[:-3], "record 2: the file is cut short"),
        (record_header(2**32), "cut short"),
        (gzip.compress(FILE), "compression_type='GZIP'"),
        (b"<html>Not found</html>", "does not look like a TFRecord"),
        (records([b"\xff"]), "record 0: not a tf.train.Example"),
        (b"", "empty"),
    ],
    ids=range(7),
)
def test_damage_is_named(path, content, message):
    path.write_bytes(content)
    with pytest.raises(FormatError, match=message):
        list(data.TFRecordDataset(path))


def test_an_absurd_length_is_refused():
    with pytest.raises(LimitError):
        parsed(record_header(2**63))


@quick
@given(
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1),
    st.lists(st.floats(width=32, allow_nan=False), min_size=1),
    st.lists(st.binary(), min_size=1),
)
def test_what_is_written_is_read(ints, floats, strings):
    [read] = parsed(records([example(i=ints, f=floats, s=strings)]))
    assert (read["i"].tolist(), read["f"].tolist(), read["s"]) == (ints, floats, strings)


def test_every_changed_byte_and_every_cut_inside_a_record_is_noticed():
    record = records(PAYLOADS[:1])
    for position in range(1, len(record)):
        changed = bytearray(record)
        changed[position] ^= 1 << position % 8
        for content in (bytes(changed), record[:position]):
            with pytest.raises(FormatError):
                parsed(content)


@quick
@given(st.integers(0, len(PAYLOADS[0])), st.binary(max_size=4), st.integers(0, 4))
def test_a_damaged_example_gives_features_or_our_error(position, new, dropped):
    with suppress(FormatError):
        features = parse_example(PAYLOADS[0][:position] + new + PAYLOADS[0][position + dropped :])
        assert all(isinstance(values, list | np.ndarray) for values in features.values())
