"""The `__init__.py` of each installed model: `init_net` and `predict_net`, from its folder."""

from pathlib import Path

from netdef.formats.nets import read_net
from netdef.proto import NetDef


def __getattr__(name: str) -> NetDef:
    if name not in ("init_net", "predict_net"):
        raise AttributeError(f"the module {__name__} has no attribute {name!r}")
    net = globals()[name] = read_net(Path(__file__).with_name(f"{name}.pb")).to_proto()
    return net
