"""Records: nested, named columns, each of which is a blob or an array."""

from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from caffe2.python import core, workspace
from caffe2.python._fields import FIELD_SEPARATOR as FIELD_SEPARATOR
from caffe2.python._fields import Field as Field
from caffe2.python._fields import List as List
from caffe2.python._fields import Metadata as Metadata
from caffe2.python._fields import Scalar as Scalar
from caffe2.python._fields import Struct as Struct
from caffe2.python._fields import as_field
from caffe2.python.core import BlobReference as BlobReference
from netbrew.builder.scopes import require

FeatureSpec = namedtuple(
    "FeatureSpec",
    "feature_type feature_names feature_ids feature_is_request_only desired_hash_size"
    " feature_to_index",
    defaults=(None, None, None, None, None, None),
)
_TYPES: dict[Any, int] = {
    str: core.DataType.STRING,
    bool: core.DataType.BOOL,
    np.float16: core.DataType.FLOAT16,
    np.float32: core.DataType.FLOAT,
    np.float64: core.DataType.DOUBLE,
    np.int8: core.DataType.INT8,
    np.int16: core.DataType.INT16,
    np.int32: core.DataType.INT32,
    np.int64: core.DataType.INT64,
    np.uint8: core.DataType.UINT8,
    np.uint16: core.DataType.UINT16,
}


# Making records


def Map(
    keys: Any,
    values: Any,
    keys_name: str = "keys",
    values_name: str = "values",
    lengths_blob: Any = None,
) -> List:
    return List(Struct((keys_name, keys), (values_name, values)), lengths_blob)


def NamedTuple(name_prefix: str, *fields: Any) -> Struct:
    return Struct(*((f"{name_prefix}_{i}", field) for i, field in enumerate(fields)))


def Tuple(*fields: Any) -> Struct:
    return NamedTuple("field", *fields)


def RawTuple(num_fields: int, name_prefix: str = "field") -> Struct:
    return NamedTuple(name_prefix, *[np.void] * num_fields)


def as_record(value: Any) -> Field:
    if isinstance(value, Mapping):
        return Struct(*((name, as_record(each)) for name, each in value.items()))
    if isinstance(value, list | tuple):
        return Tuple(*map(as_record, value))
    return value if isinstance(value, Field) else as_field(value)


def from_dtype(dtype: Any, _outer_shape: tuple[int, ...] = ()) -> Field:
    base, shape = np.dtype(dtype).base, _outer_shape + np.dtype(dtype).shape
    if not base.names:
        return Scalar(np.dtype((base, shape)))
    return Struct(*((name, from_dtype(base[name], shape)) for name in base.names))


def from_blob_list(
    schema: Field, values: Sequence[Any], throw_on_type_mismatch: bool = False
) -> Field:
    return schema.with_blobs(values, throw_on_type_mismatch)


def from_column_list(
    col_names: Sequence[str],
    col_types: Sequence[Any] | None = None,
    col_blobs: Sequence[Any] | None = None,
    col_metadata: Sequence[Metadata | None] | None = None,
) -> Field:
    """The record whose `field_names()` these are."""
    facts = [
        [None] * len(col_names) if c is None else c for c in (col_types, col_blobs, col_metadata)
    ]
    require(all(len(each) == len(col_names) for each in facts), "the lists differ in length")
    tree: dict[str, Any] = {}
    for name, *fact in zip(col_names, *facts, strict=True):
        node, (*path, leaf) = tree, name.split(FIELD_SEPARATOR)
        for step in path:
            node = node.setdefault(step, {})
        node[leaf] = Scalar(*fact)
    return _from_tree(tree)


def _from_tree(tree: Field | dict[str, Any]) -> Field:
    if isinstance(tree, Field):
        return tree
    fields = {name: _from_tree(child) for name, child in tree.items()}
    if fields.keys() == {"lengths", "values"}:
        return List(fields["values"], fields["lengths"])
    if fields.keys() == {"lengths", "keys", "values"}:
        return Map(fields["keys"], fields["values"], lengths_blob=fields["lengths"])
    return Struct(*fields.items())


def attach_metadata_to_scalars(field: Field, metadata: Metadata) -> None:
    for scalar in field.all_scalars():
        scalar.set_metadata(metadata)


# Records in nets and workspaces


def NewRecord(net: core.Net, schema: Field) -> Field:
    return schema.with_new_blobs(net)


def ConstRecord(net: core.Net, array_record: Field) -> Field:
    record = NewRecord(net, array_record)
    for blob, array in zip(record.field_blobs(), array_record.field_blobs(), strict=True):
        net.Const(array, blob)
    return record


def InitEmptyRecord(net: core.Net, schema_or_record: Field, enforce_types: bool = False) -> Field:
    """Fill each blob with no rows. An unknown type is float, or an error with `enforce_types`."""
    record = schema_or_record if schema_or_record.has_blobs() else NewRecord(net, schema_or_record)
    for dtype, blob in zip(record.field_types(), record.field_blobs(), strict=True):
        typed = enforce_types or any(dtype.base == kind for kind in _TYPES)
        kind = data_type_for_dtype(dtype) if typed else core.DataType.FLOAT
        net.ConstantFill([], blob, shape=[0, *dtype.shape], dtype=kind)
    return record


def FetchRecord(blob_record: Field, ws: Any = None, throw_on_type_mismatch: bool = False) -> Field:
    fetch = workspace.FetchBlob if ws is None else ws.fetch_blob
    arrays = [fetch(blob) for blob in blob_record.field_blobs()]
    return blob_record.with_blobs(arrays, throw_on_type_mismatch)


def FeedRecord(blob_record: Field, arrays: Field | Sequence[Any], ws: Any = None) -> None:
    feed = workspace.FeedBlob if ws is None else ws.feed_blob
    given = blob_record.field_blobs(), arrays.field_blobs() if isinstance(arrays, Field) else arrays
    require(len(given[0]) == len(given[1]), f"{len(given[1])} arrays for {len(given[0])} fields")
    for blob, array in zip(*given, strict=True):
        feed(blob, array)


# Queries


def is_schema_subset(schema: Field, original_schema: Field) -> bool:
    return set(schema.field_names()) <= set(original_schema.field_names())


def equal_schemas(
    schema: Field,
    original_schema: Field,
    check_field_names: bool = True,
    check_field_types: bool = True,
    check_field_metas: bool = False,
) -> bool:
    aspects = {
        Field.field_names: check_field_names,
        Field.field_types: check_field_types,
        Field.field_metadata: check_field_metas,
    }
    return all(of(schema) == of(original_schema) for of, wanted in aspects.items() if wanted)


def schema_check(schema: Any, previous: Field | None = None) -> Field:
    record = as_record(schema)
    require(previous is None or equal_schemas(record, previous), "the records differ")
    return record


def data_type_for_dtype(dtype: np.dtype[Any]) -> int:
    for kind, code in _TYPES.items():
        if dtype.base == kind:
            return code
    raise TypeError(f"Caffe2 has no type for {dtype.base}")


def dtype_for_core_type(core_type: int) -> Any:
    for kind, code in _TYPES.items():
        if code == core_type:
            return kind
    raise TypeError(f"numpy has no type for Caffe2's type {core_type}")
