"""Hints from the names of a model's files, used only when their contents do not decide."""

import re
from pathlib import Path

from netdef.formats.nets import NET_SUFFIXES

_FOR_WEIGHTS = "init|exec|weights?|param(?:eter)?s"
_FOR_NETS = "predict(?:or|ion)?|pred|deploy"
_FILLERS = {"net", "model", "final"}
_USUAL_NETS = ("predict_net", ".*predict.*", "model", "net")
_USUAL_WEIGHTS = ("init_net", "exec_net", "weights", "model_final", "model")


def stem_of(path: Path) -> str:
    """The name without its suffixes, which is the same for `a.pb`, `a.pbtxt` and `a.pb.bak`."""
    copy = re.match(rf"(.+?)({'|'.join(map(re.escape, NET_SUFFIXES))})\b", path.name.lower())
    return copy[1] if copy else path.stem.lower()


def suggests_weights(path: Path) -> bool:
    name = path.name.lower()
    return bool(re.search(_FOR_WEIGHTS, name)) and "predict" not in name


def title_of(path: Path) -> list[str]:
    """The words that say which model it is: `foo` and `0614` in `fooInit_0614.pb`."""
    return [word for word in _words(path) if word not in _FILLERS]


def are_alike(weights: Path, net: Path) -> bool:
    """Whether two names differ only in the words that say which part of a model a file is."""
    if title_of(net):
        return title_of(weights) == title_of(net)
    words = _words(net)
    return _words(weights) == words or (bool(words) and _words(weights) == [*words, "net"])


def shared_words(weights: Path, net: Path) -> int:
    return len(set(title_of(weights)) & set(title_of(net)))


def rank_as_net(path: Path) -> int:
    return _rank(path, _USUAL_NETS)


def rank_as_weights(path: Path) -> int:
    return _rank(path, _USUAL_WEIGHTS)


def rank_as_copy(path: Path) -> int:
    """Rank copies of one net by suffix. The binary one is highest, as it is quickest to read."""
    suffix = path.suffix.lower()
    return -NET_SUFFIXES.index(suffix) if suffix in NET_SUFFIXES else -len(NET_SUFFIXES)


def _rank(path: Path, usual: tuple[str, ...]) -> int:
    """Highest for the first of the usual names, and 0 for any other."""
    matching = (i for i, pattern in enumerate(usual) if re.fullmatch(pattern, stem_of(path)))
    return len(usual) - next(matching, len(usual))


def _words(path: Path) -> list[str]:
    stem = path.name[: len(stem_of(path))]
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", stem).lower()
    return re.findall(r"\d+|[^\W\d_]+", re.sub(f"{_FOR_WEIGHTS}|{_FOR_NETS}", " ", spaced))
