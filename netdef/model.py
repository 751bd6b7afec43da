"""A model as plain data."""

import os
from pathlib import Path
from typing import TypeVar

from netdef import extras
from netdef.files import PathLike
from netdef.formats.nets import NetSource, read_net
from netdef.formats.pair import find_pair, write_pair
from netdef.init_net import InitNet
from netdef.proto import NetDef

AnyModel = TypeVar("AnyModel", bound="Model")


class Model:
    """An init net, which fills the weights, and a predict net, which uses them."""

    def __init__(self, init_net: NetSource, predict_net: NetSource) -> None:
        """Each net is a message, its bytes or the path of a file. Messages are copied."""
        self.init = read_net(init_net, "the init net")
        self.predict_net: NetDef = read_net(predict_net, "the predict net").to_proto()
        self.folder: Path | None = None
        """Where the model was read from: the only place in which its nets may read files."""
        if isinstance(predict_net, str | os.PathLike):
            self.folder = Path(predict_net).absolute().parent
        extras.check_version(self.predict_net)

    @classmethod
    def load(cls: type[AnyModel], source: NetSource, second: NetSource | None = None) -> AnyModel:
        """Read a model from a folder, or from its init net and its predict net."""
        if second is not None:
            return cls(source, second)
        if not isinstance(source, str | os.PathLike):
            raise TypeError("give a path, or both an init net and a predict net")
        return cls(*find_pair(Path(source)))

    @property
    def init_net(self) -> NetDef:
        """The init net as a message. From here on it holds the weights, so edits to it count."""
        self.init = InitNet(self.init.to_proto())
        return self.init.outline

    @init_net.setter
    def init_net(self, net: NetDef) -> None:
        self.init = InitNet(net)

    def save(self, folder: PathLike) -> None:
        """Write init_net.pb and predict_net.pb. A failure leaves what was there."""
        write_pair(Path(folder), self.init, self.predict_net)

    def __repr__(self) -> str:
        return f"<Model {self.predict_net.name!r}: {len(self.predict_net.op)} operators>"
