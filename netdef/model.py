"""A model as plain data."""

import copy
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from netdef import extras, integrity, originals
from netdef.errors import FormatError, listing
from netdef.files import PathLike, head_of, snapshot
from netdef.formats import foreign
from netdef.formats.folders import describe_folder, find_files, holds_model
from netdef.formats.metanet import unpack_model
from netdef.formats.nets import TEXT_SUFFIXES, NetSource, read_net
from netdef.formats.pair import INIT_FILE, WEIGHTS_FILE, rejoin, saved_pair, write_pair
from netdef.formats.weights import is_container, read_container, weights_for
from netdef.init_net import InitNet
from netdef.proto import NetDef

AnyModel = TypeVar("AnyModel", bound="Model")


class Model:
    """An init net, which fills the weights, and a predict net, which uses them."""

    def __init__(self, init_net: NetSource, predict_net: NetSource) -> None:
        """Each net is a message, its bytes or the path of a file. Messages are copied.

        The path of a file of weights, such as an .npz, may take the place of the init net.
        """
        init_path, predict_path = _path_of(init_net), _path_of(predict_net)
        apart = init_path and init_path.parent / WEIGHTS_FILE
        with snapshot([path for path in (init_path, predict_path, apart) if path]) as files:
            predict, unused = _read(predict_net, "the predict net", files), list[str]()
            extras.check_version(predict.outline)
            if init_path and is_container(init_path):
                if not (blobs := read_container(init_path)):
                    raise FormatError(f"{init_path} holds no arrays")
                self.init, unused = weights_for(predict.outline, blobs, str(init_path))
            else:
                self.init = _read(init_net, "the init net", files)
                rejoin(self.init, files.get(apart) if apart else None)
        if predict_path and predict_path.is_file() and not predict.outline.op:
            foreign.check_download(head_of(predict_path), str(predict_path))
        stored = not isinstance(predict_net, NetDef | InitNet)
        integrity.check_pair(self.init, predict, stored, unused)
        self.predict_net: NetDef = predict.to_proto()
        originals.restore(self.predict_net, self.init.outline)
        if init_path and init_path.is_file() and self.missing_weights():
            foreign.check_download(head_of(init_path), str(init_path))
        path = init_path or predict_path
        self.folder: Path | None = path.absolute().parent if path else None
        """Where the model was read from: the only place in which its nets may read files."""

    @classmethod
    def load(cls: type[AnyModel], source: NetSource, second: NetSource | None = None) -> AnyModel:
        """Read a model from its folder, from any one of its files, or from weights and a net."""
        if second is not None:
            path = _path_of(second)
            return cls(second, source) if path and is_container(path) else cls(source, second)
        if not (path := _path_of(source)):
            raise TypeError("give a path, or both an init net and a predict net")
        # Skip the search if the files that `save` writes are there and match: a save may be
        # running.
        if pair := saved_pair(path):
            with suppress(FormatError):
                model = cls(*pair)
                if integrity.fit_of(model.init, InitNet(model.predict_net)).share == 1:
                    return model
        weights, net = find_files(path)
        if weights is None:
            return cls._without_weights(net, named=net == path)
        if not holds_model(net):
            return cls(weights, net)
        model = cls(*unpack_model(read_container(net), str(net)))
        model.folder = net.absolute().parent
        return model

    @classmethod
    def _without_weights(cls: type[AnyModel], net: Path, named: bool) -> AnyModel:
        """Load a net without weights, for inspection, if it was given by name or is a text file."""
        model = cls(InitNet(origin=f"{net.parent / INIT_FILE} (not found)"), net)
        missing = model.missing_weights()
        if missing and not named and net.suffix.lower() not in TEXT_SUFFIXES:
            raise FormatError(
                f"there is no {INIT_FILE} or other file with the weights {listing(missing, 3)}: "
                + describe_folder(net.parent)
            )
        return model

    @property
    def init_net(self) -> NetDef:
        """The init net as a message. From here on it holds the weights, so edits to it count."""
        self.init = InitNet(self.init.to_proto(), origin=self.init.origin)
        return self.init.outline

    @init_net.setter
    def init_net(self, net: NetDef) -> None:
        self.init = InitNet(net, origin="the init net")

    def missing_weights(self) -> list[str]:
        """The blobs that layers use as weights and that nothing fills. They count as inputs."""
        return integrity.missing_weights(self.init, self.predict_net)

    def save(self, folder: PathLike) -> None:
        """Write init_net.pb and predict_net.pb. A failure leaves what was there.

        Weights over protobuf's 2 GB go in weights.safetensors, which only netbrew reads.
        """
        write_pair(Path(folder), self.init, self.predict_net)

    def __repr__(self) -> str:
        return f"<Model {self.predict_net.name!r}: {len(self.predict_net.op)} operators>"


def editable_copy(model: AnyModel) -> AnyModel:
    """A copy of the model whose nets can be edited. The weights' arrays are shared."""
    duplicate = copy.copy(model)
    duplicate.init, duplicate.predict_net = model.init.copy(), copy.deepcopy(model.predict_net)
    return duplicate


def explain_missing(model: Model) -> str:
    """A hint to add to a missing-input error if the init net lacks weights; otherwise ""."""
    if not (missing := model.missing_weights()):
        return ""
    lack = f"\n  {model.init.origin} lacks the weights {listing(missing)}"
    if model.init.outline.op:
        return f"{lack}: it is incomplete, cut short, or another model's"
    return lack


def _read(source: NetSource, role: str, files: Mapping[Path, BinaryIO]) -> InitNet:
    """Read a net, from its open file in `files` if it has one there."""
    path = _path_of(source)
    return read_net(files[path], str(path)) if path and path in files else read_net(source, role)


def _path_of(source: NetSource) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None
