"""Classifying the files that may be part of a model, by their contents."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from netdef import extras
from netdef.dataflow import free_blobs
from netdef.errors import NetbrewError
from netdef.formats import file_names
from netdef.formats.checkpoints import is_checkpoint
from netdef.formats.databases import db_type_of
from netdef.formats.nets import NET_SUFFIXES, resembles_net, skim_net
from netdef.formats.weights import is_container, read_container, stored_names, weights_for
from netdef.init_net import InitNet
from netdef.integrity import Fit, fit_of, layer_weights
from netdef.proto import NetDef

_UNREADABLE = (NetbrewError, OSError)


class Candidate:
    """An init net, a predict net or a container. A damaged file is classified by its name."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_container = path, is_container(path)
        self.net: InitNet | None = None
        self.damage: Exception | None = None
        self._fits: dict[Candidate, Fit] = {}
        try:
            self.net = None if self.is_container else skim_net(path)
        except _UNREADABLE as error:
            self.damage = error

    @property
    def has_operators(self) -> bool:
        return bool(self.net and self.net.outline.op)

    @cached_property
    def is_predict_net(self) -> bool:
        """Whether it reads blobs that it does not fill, which an init net never does."""
        if self.net is None:
            return not self.is_container and not file_names.suggests_weights(self.path)
        return bool(free_blobs(self.net.outline.op))

    def fit_to(self, other: "Candidate") -> Fit:
        """How well this serves as the weights of `other`."""
        if other not in self._fits:
            net = None if self.is_predict_net else other.net
            self._fits[other] = self._fit_to(net) if net else Fit()
        return self._fits[other]

    def is_named_for(self, net: "Candidate") -> bool:
        may_be_weights = not self.is_predict_net or file_names.suggests_weights(self.path)
        return may_be_weights and file_names.are_alike(self.path, net.path)

    def _fit_to(self, net: InitNet) -> Fit:
        if self.net is not None:
            return fit_of(self.net, net)
        try:
            if self.is_container:
                return _fit_of_container(self.path, net)
        except _UNREADABLE as error:
            self.damage = error
        return Fit(share=1)  # assume a match, so that no other file is silently used instead


def candidates_in(folder: Path) -> list[Candidate]:
    """A folder's possible model files. An unusual suffix needs a net inside, or a weights name."""
    found, others = list[Candidate](), list[Path]()
    for path in files_in(folder):
        with suppress(OSError):  # skip unreadable files that have no known suffix
            if (path.is_file() and path.suffix.lower() in NET_SUFFIXES) or is_container(path):
                found.append(Candidate(path))
            elif resembles_net(path) and (file := Candidate(path)).has_operators:
                found.append(file)
            else:
                others.append(path)
    suffixes = {file.path.suffix for file in found if file.net} - {""}
    damaged = (p for p in others if p.suffix in suffixes and file_names.suggests_weights(p))
    return [*found, *map(Candidate, filter(Path.is_file, damaged))]


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def holds_weights_for(net: NetDef, path: Path) -> bool:
    """Whether a container has the weights of the net's layers, and not its input."""
    held = set(stored_names(read_container(path), net))
    return bool(held) and held >= set(layer_weights(net)) and held.isdisjoint(_known_inputs(net))


def _fit_of_container(path: Path, net: InitNet) -> Fit:
    if (db_type := db_type_of(path)) and not is_checkpoint(path, db_type):
        return Fit()  # a dataset, which may be far too large to read
    init, unused = weights_for(net.outline, read_container(path), str(path))
    filled = {name for op in init.outline.op for name in op.output}
    if path.suffix.lower() == ".npz" and filled <= set(_known_inputs(net.outline)):
        return Fit()  # it holds sample inputs and outputs, not weights
    return fit_of(init, net, unused)


def _known_inputs(net: NetDef) -> list[str]:
    weights = set(layer_weights(net))
    others = [name for name in (*net.external_input, *free_blobs(net.op)) if name not in weights]
    return [*others[:1], *extras.input_shapes(net)]
