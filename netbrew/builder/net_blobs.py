"""What a net under construction knows of its blobs: their names, and which are external."""

from collections.abc import Callable, Iterable
from typing import Any

from netbrew.builder.naming import BlobIndex, Numbering, UniqueNames
from netbrew.builder.references import BlobReference, reference
from netbrew.builder.scopes import require, scoped
from netdef.proto import NetDef

_net_names = UniqueNames()


class NetBlobs:
    """The base class of `Net` that holds the NetDef and keeps track of names."""

    def __init__(self, name_or_proto: str | NetDef, inplace: bool = False) -> None:
        self._proto = NetDef()
        if not isinstance(name_or_proto, NetDef):
            self._proto.name = name_or_proto
        elif inplace:
            self._proto = name_or_proto
        else:
            self._proto.CopyFrom(name_or_proto)
        self._proto.name = _net_names.claim(self._proto.name)
        self._known: BlobIndex | None = None
        self._numbering = Numbering()
        self._reserved: set[str] = set()
        self._origins: dict[int, str] = {}

    def Proto(self) -> NetDef:
        """The NetDef itself, not a copy: editing it changes the net."""
        self._known = None
        return self._proto

    def _replace(self, proto: NetDef) -> None:
        self._proto, self._known = proto, None

    _net = property(Proto, _replace)  # many scripts, such as Detectron, use this name

    def Name(self) -> str:
        return self._proto.name

    def __str__(self) -> str:
        return self._proto.name

    # Names

    @property
    def _index(self) -> BlobIndex:
        self._known = self._known or BlobIndex(self._proto)
        return self._known

    def _CheckLookupTables(self) -> None:
        fresh = BlobIndex(self._proto)
        same = (self._index.defined, self._index.inputs) == (fresh.defined, fresh.inputs)
        require(same, f"the net {self.Name()!r} was edited through an old reference to its Proto()")

    def BlobIsDefined(self, blob: object) -> bool:
        return str(blob) in self._index.defined

    def UsedBlobNames(self) -> set[str]:
        return self._index.defined.union(name for op in self._proto.op for name in op.input)

    def UsesBlob(self, blob: object) -> bool:
        name = str(blob)
        return name in self._index.inputs or any(name in op.input for op in self._proto.op)

    def GetBlobRef(self, blob_name: object) -> BlobReference:
        if not self.BlobIsDefined(blob_name):
            raise KeyError(f"the net {self.Name()!r} has no blob {str(blob_name)!r}")
        return BlobReference(blob_name, self)

    def NextName(self, prefix: str | None = None, output_id: int | None = None) -> str:
        """A name, not yet scoped, that no blob of this net has."""
        if not prefix:
            return self._reserve(f"{self}_blob_", lambda n: f"{self}_blob_{n}")
        stem, end = f"{self}/{prefix}", "" if output_id is None else f":{output_id}"
        return self._numbering.free(
            scoped(stem + end),
            lambda n: f"{stem}_{n + 1}{end}" if n else stem + end,
            lambda name: self.BlobIsDefined(scoped(name)),
        )

    def NextBlob(self, prefix: object = "unnamed") -> BlobReference:
        """A new blob: `prefix`, or `prefix_auto_0` and so on if that is taken."""
        stem = str(prefix)
        return BlobReference(self._reserve(stem, lambda n: f"{stem}_auto_{n - 1}" if n else stem))

    def NextScopedBlob(self, prefix: str = "unnamed") -> BlobReference:
        return self.NextBlob(scoped(prefix))

    def _reserve(self, stem: str, spell: Callable[[int], str]) -> str:
        name = self._numbering.free(
            stem, spell, lambda name: name in self._reserved or self.BlobIsDefined(name)
        )
        self._reserved.add(name)
        return name

    # External inputs and outputs

    @property
    def external_inputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._proto.external_input]

    @property
    def external_outputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._proto.external_output]

    def is_external_input(self, blob: object) -> bool:
        return str(blob) in self._index.inputs

    def _declare(self, names: Iterable[str]) -> None:
        for name in names:
            self._index.inputs.add(name)
            self._index.defined.add(name)
            self._proto.external_input.append(name)

    def AddExternalInput(self, *inputs: object) -> Any:
        for blob in inputs:
            require(not self.is_external_input(blob), f"{str(blob)!r} is an input already")
            self._declare([str(blob)])
        declared = [BlobReference(blob, self) for blob in inputs]
        return declared[0] if len(declared) == 1 else declared

    def AddExternalOutput(self, *outputs: object) -> None:
        for blob in outputs:
            require(self.BlobIsDefined(blob), f"the net has no blob {str(blob)!r} to output")
        self._proto.external_output.extend(map(str, outputs))

    AddExternalInputs = AddExternalInput
    AddExternalOutputs = AddExternalOutput

    def AddScopedExternalInputs(self, *inputs: str) -> Any:
        return self.AddExternalInput(*map(reference, inputs))

    def AddScopedExternalOutputs(self, *outputs: str) -> None:
        self.AddExternalOutput(*map(reference, outputs))
