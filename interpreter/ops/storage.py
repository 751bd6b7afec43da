"""Saving and loading blobs, and reading datasets from databases."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from interpreter.executor import UNWRITTEN, Context, Environment
from interpreter.gradients import no_gradient, set_rule
from interpreter.ops.queues import QueueReader
from interpreter.registry import operator
from interpreter.schema import IntTensor, Strings
from netdef.errors import listing
from netdef.files import inside
from netdef.formats import lmdb
from netdef.formats.blobs import from_tensor_proto
from netdef.formats.checkpoints import CHUNK_SIZE, read_checkpoint, write_checkpoint
from netdef.formats.databases import Reader, read_records
from netdef.limits import check_size
from netdef.proto.caffe2_pb2 import SerializationOptions, TensorProtos
from netdef.tensors import Blob, Tensor, describe

_PRINTF_INTEGER = re.compile(r"%([-+ 0]?\d{0,2})l{0,2}[diu]")


@operator(effect="writes files")
def Save(
    *blobs: Blob,
    db: str,
    db_type: str,
    absolute_path: bool = False,
    strip_prefix: str = "",
    blob_name_overrides: Strings = (),
    chunk_size: int = -1,
    options: bytes = b"",
    context: Context,
) -> None:
    """Write the inputs to a new database. A failure leaves the old one whole."""
    if context.environment.confined:
        raise ValueError("a model may not write files; run this net in a workspace")
    if blob_name_overrides and strip_prefix:
        raise ValueError("give blob_name_overrides or strip_prefix, not both")
    names = blob_name_overrides or [_after(strip_prefix, name) for name in context.step.inputs]
    if len(names) != len(blobs):
        raise ValueError(f"it has {len(blobs)} inputs, but {len(names)} blob_name_overrides")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"it would save more than one blob as {listing(repeated)}")
    path = _locate(context.environment, db, absolute_path)
    named = dict(zip(names, blobs, strict=True))
    by_name = SerializationOptions.FromString(options).options
    write_checkpoint(path, db_type, named, CHUNK_SIZE if chunk_size < 0 else chunk_size, by_name)


@operator(effect="writes files")
def Checkpoint(
    iteration: IntTensor,
    *blobs: Blob,
    db: str,
    db_type: str,
    every: int = 1,
    absolute_path: bool = False,
    strip_prefix: str = "",
    blob_name_overrides: Strings = (),
    chunk_size: int = -1,
    options: bytes = b"",
    context: Context,
) -> None:
    """Save the inputs at every nth iteration, whose number replaces a `%d` in the name."""
    if every < 1:
        raise ValueError(f"every should be positive, but is {every}")
    number = iteration.item()
    if number % every == 0:
        Save(
            iteration,
            *blobs,
            db=_PRINTF_INTEGER.sub(lambda match: f"%{match[1]}d" % number, db),
            db_type=db_type,
            absolute_path=absolute_path,
            strip_prefix=strip_prefix,
            blob_name_overrides=blob_name_overrides,
            chunk_size=chunk_size,
            options=options,
            context=context,
        )


@operator(effect="reads files")
def Load(
    *readers: Blob,
    db: str = "",
    dbs: Strings = (),
    db_type: str = "",
    absolute_path: bool = False,
    add_prefix: str = "",
    strip_prefix: str = "",
    source_blob_names: Strings = (),
    load_all: bool = False,
    allow_incomplete: bool = False,
    context: Context,
) -> list[Blob]:
    """Read the outputs, or with load_all every blob, from databases or from their readers."""
    environment = context.environment
    names = source_blob_names or context.step.outputs
    if len(names) != context.outputs:
        raise ValueError(f"it has {context.outputs} outputs, but {len(names)} source_blob_names")
    if len(set(names)) < len(names) and not source_blob_names:
        raise ValueError("its outputs should have distinct names")
    if source_blob_names and (load_all or strip_prefix):
        raise ValueError("source_blob_names goes with neither load_all nor strip_prefix")
    if not (readers or db or dbs):
        raise ValueError("it needs the argument 'db' or 'dbs', or a reader as its input")
    sources = [_checked(reader, environment) for reader in readers] or [
        _open(environment, name, db_type, absolute_path) for name in dbs or [db]
    ]
    wanted = None if load_all else set(names)
    found = _read_all(sources, wanted, lambda stored: add_prefix + _after(strip_prefix, stored))
    missing = [name for name in names if name not in found]
    if missing and not allow_incomplete:
        raise ValueError(f"there is no {listing(missing)} in {listing(s.path for s in sources)}")
    if load_all:
        environment.blobs.update(found)
    return [found.get(name, UNWRITTEN) for name in names]


@operator(effect="reads files")
def DBExists(*, db_name: str, absolute_path: bool = False, context: Context) -> Tensor:
    """Whether there is a database of this name."""
    return np.array(_locate(context.environment, db_name, absolute_path).exists())


@operator(effect="reads files")
def CreateDB(
    *, db: str, db_type: str = "leveldb", num_shards: int = 1, shard_id: int = 0, context: Context
) -> Reader:
    """Open a reader of every num_shards-th record of a database, from the shard_id-th on."""
    path = _open(context.environment, db, db_type, absolute_path=True).path
    next(read_records(path, db_type), None)  # a bad file should fail here, not mid-run
    return Reader(path, db_type, num_shards, shard_id)


@operator(effect="reads files")
def TensorProtosDBInput(reader: Blob, *, batch_size: int = 0, context: Context) -> list[Tensor]:
    """Stack the tensors of the next batch_size records. With 0, give those of one record."""
    reader = record_source(reader, context.environment)
    [first] = _next_rows(reader, 1, context.outputs)
    if batch_size == 0:
        return first
    for tensor in first:
        check_size((batch_size, *tensor.shape), tensor.dtype)
    rows = [first, *_next_rows(reader, batch_size - 1, context.outputs)]
    columns = list(zip(*rows, strict=True))
    for column in columns:
        if len(kinds := set(map(describe, column))) > 1:
            raise ValueError(f"the records of {reader.path} differ: {listing(sorted(kinds))}")
    return [np.stack(column) for column in columns]


set_rule(no_gradient, TensorProtosDBInput)


def record_source(reader: Blob, environment: Environment) -> Reader | QueueReader:
    return reader if isinstance(reader, QueueReader) else _checked(reader, environment)


def _next_rows(reader: Reader | QueueReader, count: int, width: int) -> list[list[Tensor]]:
    rows = []
    for key, value in reader.take(count):
        protos = TensorProtos.FromString(value).protos
        if len(protos) != width:
            raise ValueError(f"{key!r} in {reader.path} has {len(protos)} tensors, not {width}")
        rows.append(list(map(from_tensor_proto, protos)))
    return rows


def _read_all(
    sources: Sequence[Reader], wanted: set[str] | None, rename: Callable[[str], str]
) -> dict[str, Blob]:
    found = {}
    for source in sources:
        blobs = read_checkpoint(
            source.path, source.db_type, lambda name: wanted is None or rename(name) in wanted
        )
        for name, blob in blobs.items():
            if rename(name) in found:
                raise ValueError(f"{source.path} holds a second blob for {rename(name)!r}")
            found[rename(name)] = blob
    return found


def _after(prefix: str, name: str) -> str:
    """Caffe2 strips a prefix wherever in the name it is, with all that comes before it."""
    return name.partition(prefix)[2] if prefix and prefix in name else name


def _locate(environment: Environment, name: str, absolute_path: bool) -> Path:
    if not environment.confined:
        return Path(name) if absolute_path else Path(environment.folder or ".", name)
    if environment.folder is None:
        raise ValueError(f"it may not read {name!r}: the model was not loaded from a folder")
    path = inside(environment.folder, name)
    inside(environment.folder, lmdb.data_file(path))
    return path


def _open(environment: Environment, name: str, db_type: str, absolute_path: bool) -> Reader:
    path = _locate(environment, name, absolute_path)
    if not lmdb.data_file(path).is_file():
        raise ValueError(f"there is no {db_type or 'database'} at {path}")
    return Reader(path, db_type)


def _checked(reader: Blob, environment: Environment) -> Reader:
    """Check a reader's path, since a reader loaded from a checkpoint could name any file."""
    if not isinstance(reader, Reader):
        raise ValueError(f"its input should be a reader from CreateDB, but is {describe(reader)}")
    _open(environment, str(reader.path), reader.db_type, absolute_path=True)
    return reader
