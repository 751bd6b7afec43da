"""Partitioning rows among shards by key modulo the number of shards, and gathering them again."""

import numpy as np

from interpreter.executor import Context
from interpreter.gradients import gradient
from interpreter.registry import operator
from interpreter.schema import IntTensor
from interpreter.segments import check_lengths, lengths_of, segment_reduce
from interpreter.shapes import phantom
from netdef.tensors import Tensor


def _shard_count(context: Context) -> int:
    count, rest = divmod(context.outputs, len(context.step.inputs))
    if rest or not count:
        raise ValueError("it needs as many outputs for each shard as it has inputs")
    return count


def _shard(
    shard: int, count: int, keys: Tensor, others: tuple[Tensor, ...], pack_keys: bool
) -> list[Tensor]:
    if any(other.shape[: keys.ndim] != keys.shape for other in others):
        raise ValueError(f"each input's shape should start with the keys', {list(keys.shape)}")
    chosen = keys % count == shard
    return [tensor[chosen] for tensor in (keys // count if pack_keys else keys, *others)]


@operator
def Partition(
    keys: IntTensor, *others: Tensor, context: Context, pack_first_input: bool = False
) -> list[Tensor]:
    """Each shard's keys and rows in turn. Packing divides the keys by the number of shards."""
    count = _shard_count(context)
    return [part for i in range(count) for part in _shard(i, count, keys, others, pack_first_input)]


@operator
def LengthsPartition(
    lengths: IntTensor,
    keys: IntTensor,
    *others: Tensor,
    context: Context,
    pack_first_input: bool = False,
) -> list[Tensor]:
    """Partition segments: each shard's lengths, keys and rows in turn."""
    check_lengths(lengths, keys.size)
    count, outputs = _shard_count(context), []
    for shard in range(count):
        chosen = (keys.ravel() % count == shard).astype(np.int32)
        outputs.append(segment_reduce("Sum", chosen, lengths))
        outputs.extend(_shard(shard, count, keys, others, pack_first_input))
    return outputs


@operator(shape=lambda keys, first, *others: phantom(keys.shape + first.shape[1:], first.dtype))
def GatherByKey(keys: IntTensor, first: Tensor, *others: Tensor) -> Tensor:
    """The inverse of Partition: the shards' rows in the order of the keys."""
    shards = (first, *others)
    owners = keys.ravel() % len(shards)
    if lengths_of(owners, len(shards)).tolist() != [len(shard) for shard in shards]:
        raise ValueError("each shard should have one row for each of its keys")
    places = owners.argsort(kind="stable").argsort()
    return np.concatenate(shards)[places].reshape(keys.shape + first.shape[1:])


@gradient(GatherByKey, gives="first others")
def GatherByKeyGradient(keys: Tensor, dy: Tensor, *, context: Context) -> list[Tensor]:
    rows = dy.reshape(keys.size, *dy.shape[keys.ndim :])
    return [rows[keys.ravel() % context.outputs == shard] for shard in range(context.outputs)]
