"""Static single assignment (SSA): a blob's version is how often it has been written."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from interpreter.workspace import as_net

Versions: TypeAlias = list[tuple[str, int]]


def get_ssa(
    net: Any, blob_versions: dict[str, int] | None = None
) -> tuple[list[tuple[Versions, Versions]], dict[str, int]]:
    """Each operator's inputs and outputs as (name, version); and each blob's final version."""
    proto, versions, ssa = as_net(net), {} if blob_versions is None else blob_versions, []
    versions.update({name: 0 for name in proto.external_input if name not in versions})
    for op in proto.op:
        inputs = [(name, versions.setdefault(name, 0)) for name in op.input]
        versions.update({name: versions.get(name, 0) + 1 for name in op.output})
        ssa.append((inputs, [(name, versions[name]) for name in op.output]))
    return ssa, versions


def get_undefined_blobs(ssa: Iterable[tuple[Versions, Versions]]) -> set[str]:
    return {name for inputs, _ in ssa for name, version in inputs if not version}


def get_output_producers(ssa: Iterable[tuple[Versions, Versions]]) -> dict[tuple[str, int], int]:
    return {blob: position for position, (_, outputs) in enumerate(ssa) for blob in outputs}
