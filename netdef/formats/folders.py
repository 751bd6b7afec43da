"""Finding a model's files: weights belong to the net that reads them, and names break ties."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from netdef.errors import FormatError, listing
from netdef.files import PathLike
from netdef.formats import file_names
from netdef.formats.caffe import is_caffe_file
from netdef.formats.candidates import Candidate, candidates_in, files_in, holds_weights_for
from netdef.formats.databases import db_type_of, read_records
from netdef.formats.metanet import Keys
from netdef.formats.nets import NET_SUFFIXES, resembles_net
from netdef.formats.weights import is_container, read_container
from netdef.init_net import InitNet
from netdef.integrity import missing_weights


def find_files(path: Path) -> tuple[Path | None, Path]:
    """The weights and the predict net, given a model's folder or any one of its files.

    A database that holds a whole model is both. A net that is alone has no weights.
    """
    path.stat()  # raises if the path does not exist
    if holds_model(path):
        return path, path
    if path.is_dir() and not db_type_of(path):
        return _in_folder(path)
    given = Candidate(path)
    others = [file for file in candidates_in(path.parent) if file.path.name != path.name]
    if not given.is_predict_net and (net := _net_for(given, others)):
        return path, net.path
    if given.is_container:
        read_container(path)  # if it is damaged, report that instead
    elif given.is_predict_net or not file_names.suggests_weights(path):
        weights = _weights_for(given, others)
        return weights.path if weights else None, path
    raise given.damage or FormatError(
        f"{path} holds only weights, and no predict net beside it reads them"
    )


def in_order(one: Path, other: Path) -> tuple[Path, Path]:
    """A model's two files, with the weights first."""
    is_reversed = Candidate(one).is_predict_net and not Candidate(other).is_predict_net
    return (other, one) if is_reversed else (one, other)


def is_other_file(model: Path, path: Path, may_be_input: bool) -> bool:
    """Whether `path`, which follows `model` on a command line, is the model's second file."""
    if (model.is_dir() and not db_type_of(model)) or is_onnx(model):
        return False
    if may_be_input and path.suffix.lower() == ".npz":
        given = Candidate(model)
        net = given.net if given.is_predict_net else None
        return net is not None and path.is_file() and holds_weights_for(net.outline, path)
    return path.suffix.lower() in NET_SUFFIXES or is_model_file(path)


def is_model_file(path: Path) -> bool:
    if is_container(path) or is_caffe_file(path):
        return True
    return resembles_net(path) and Candidate(path).has_operators


def onnx_in(source: PathLike) -> Path | None:
    """`source` if it is an ONNX file, or the one in that folder if it has no Caffe2 model."""
    path = Path(source)
    if not path.is_dir():
        return path if is_onnx(path) else None
    files = files_in(path)
    found = list(filter(is_onnx, files))
    if not found or any(file.suffix.lower() in NET_SUFFIXES or holds_model(file) for file in files):
        return None
    _refuse_several("ONNX files", found)
    return found[0]


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def holds_model(path: Path) -> bool:
    db_type = db_type_of(path)
    if db_type is None:
        return False
    # The MetaNetDef's key comes first: it is saved first, and it sorts before any blob's name.
    key, _ = next(read_records(path, db_type), (b"", b""))
    return key == Keys.META_NET_DEF.encode()


def describe_folder(folder: Path) -> str:
    return f"{folder} holds {listing(path.name for path in files_in(folder))}"


def _in_folder(folder: Path) -> tuple[Path | None, Path]:
    files = candidates_in(folder)
    nets = _predict_nets(files)
    if not any(net.net for net in nets) and (
        databases := [file.path for file in files if holds_model(file.path)]
    ):
        _refuse_several("models", databases)
        return databases[0], databases[0]
    net = _best(
        "predict nets",
        nets,
        lambda net: file_names.rank_as_net(net.path),
        lambda net: net.net is not None,
        lambda net: max((file.fit_to(net).share for file in files), default=0),
    )
    if net is None:
        raise FormatError(
            f"there is no predict net, such as predict_net.pb: {describe_folder(folder)}"
        )
    others = [file for file in files if file is not net]
    if weights := _weights_for(net, others):
        return weights.path, net.path
    faults = [fault for file in others if (fault := file.damage or file.fit_to(net).fault)]
    if len(faults) == 1 and net.net and missing_weights(InitNet(), net.net.outline):
        raise faults[0]
    return None, net.path


def _predict_nets(files: Sequence[Candidate]) -> list[Candidate]:
    """The predict nets. If there are none, any net whose name does not suggest weights."""
    nets = [file for file in files if not file.is_container]
    return [net for net in nets if net.is_predict_net] or [
        net for net in nets if not file_names.suggests_weights(net.path)
    ]


def _net_for(weights: Candidate, files: Sequence[Candidate]) -> Candidate | None:
    nets = _predict_nets(files)
    likely = [net for net in nets if weights.fit_to(net).share]
    if weights.is_container or file_names.suggests_weights(weights.path):
        # Accept a net that the weights do not fit, too: loading will then report the mismatch.
        is_alone = len(nets) == 1 and not _has_namesake(nets[0], files)
        likely += [net for net in nets if is_alone or weights.is_named_for(net)]
    return _best(
        "predict nets",
        list(dict.fromkeys(likely)),
        lambda net: 1 if net.damage else weights.fit_to(net).share,
        weights.is_named_for,
        lambda net: file_names.shared_words(weights.path, net.path),
        lambda net: not weights.fit_to(net).has_others,
        lambda net: 0 if _has_namesake(net, files) else file_names.rank_as_net(net.path),
    )


def _weights_for(net: Candidate, files: Sequence[Candidate]) -> Candidate | None:
    if net.damage:
        raise net.damage
    namesakes = [file for file in files if file.is_named_for(net)]
    # Try complete matches with a matching name first: large containers are slow to inspect.
    whole = [file for file in namesakes if file.fit_to(net).share == 1]
    chosen = _best(
        "files of weights",
        whole or [file for file in files if file.fit_to(net).share] or namesakes,
        lambda file: file.fit_to(net).share,
        lambda file: (file in namesakes, file in namesakes and not file.is_container),
        lambda file: not file.fit_to(net).is_random,  # as Detectron's param_init_net is
        lambda file: file_names.shared_words(file.path, net.path),
        lambda file: 0 if _owners(file, net, files) else file_names.rank_as_weights(file.path),
        lambda file: not file.fit_to(net).has_others,
    )
    if chosen and chosen not in namesakes and file_names.title_of(net.path):
        _refuse_if_a_twin_owns(chosen, net, files)
    return chosen


def _refuse_if_a_twin_owns(weights: Candidate, net: Candidate, files: Sequence[Candidate]) -> None:
    """Refuse weights named for an identical net: only names tell two training runs apart."""
    for owner in _owners(weights, net, files):
        is_twin = owner.net and net.net and owner.net.outline.op == net.net.outline.op
        if is_twin and owner.path.suffix == net.path.suffix:
            raise FormatError(
                f"{net.path} has no weights of its own. {weights.path.name} would fit, but goes "
                f"with {owner.path.name}; if it is meant, give both files"
            )


def _owners(weights: Candidate, net: Candidate, files: Sequence[Candidate]) -> list[Candidate]:
    """The nets that these weights fit and are named for, unless they are named for `net`."""
    others = [] if weights.is_named_for(net) else [file for file in files if file.is_predict_net]
    return [other for other in others if _go_together(weights, other)]


def _has_namesake(net: Candidate, files: Sequence[Candidate]) -> bool:
    return any(_go_together(file, net) for file in files)


def _go_together(weights: Candidate, net: Candidate) -> bool:
    return weights.is_named_for(net) and weights.fit_to(net).share == 1


def _best(
    what: str, files: Sequence[Candidate], *merits: Callable[[Candidate], Any]
) -> Candidate | None:
    """The file that scores highest on the first of `merits`. Later ones break ties."""
    for merit in merits:
        files = _with_most(merit, files)
    if len({file_names.stem_of(file.path) for file in files}) == 1:
        files = _with_most(lambda file: file_names.rank_as_copy(file.path), files)
    _refuse_several(what, [file.path for file in files])
    return next(iter(files), None)


def _with_most(
    merit: Callable[[Candidate], Any], files: Sequence[Candidate]
) -> Sequence[Candidate]:
    if len(files) < 2:
        return files
    most = max(map(merit, files))
    return [file for file in files if merit(file) == most]


def _refuse_several(what: str, paths: Sequence[Path]) -> None:
    if len(paths) > 1:
        raise FormatError(
            f"{paths[0].parent} has several {what}, {listing(path.name for path in paths)}: "
            "give the path of the one that you mean, or both of the model's files"
        )
