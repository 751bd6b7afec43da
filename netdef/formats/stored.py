"""The blobs in a file, each decoded only if it is asked for."""

from collections.abc import Callable, Iterator, Mapping

from netdef.tensors import Blob


class StoredBlobs(Mapping[str, Blob]):
    """Blobs that are decoded on access, so that a damaged one does not affect the others."""

    def __init__(self, decoders: Mapping[str, Callable[[], Blob]]) -> None:
        self._decoders = decoders

    def __getitem__(self, name: str) -> Blob:
        return self._decoders[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._decoders

    def __iter__(self) -> Iterator[str]:
        return iter(self._decoders)

    def __len__(self) -> int:
        return len(self._decoders)
