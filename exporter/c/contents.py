"""The files of an exported folder.

Those in template/ are written for the prefix `model`, and have gaps like `@name@`.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from exporter.c import kernels, printing
from exporter.c.calls import Calls
from exporter.c.folder import MANIFEST, Contents
from exporter.c.lowering import Lowered
from exporter.c.samples import Samples
from exporter.checking import TOLERANCE
from netdef import extras
from netdef.proto import NetDef
from predictor.ir.graph import Value
from predictor.plan.catalog import source

TEMPLATE = Path(__file__).with_name("template")
_KERNELS = "src/kernels"
_CARRIED = ("labels", "preprocessing", "baked_preprocessing")


def contents_of(
    net: NetDef, lowered: Lowered, calls: Calls, samples: Samples, prefix: str
) -> Contents:
    used = kernels.files_defining(printing.kernels_of(calls))
    sizes = {
        "weights_bytes": calls.weights.header.size,
        "packed_bytes": calls.packed_bytes,
        "arena_bytes": calls.arena_bytes,
    }
    inputs = printing.ports(prefix, "input", lowered.inputs)
    outputs = printing.ports(prefix, "output", lowered.outputs)
    gaps = {
        **sizes,
        **printing.plan(calls),
        **printing.catalog(calls, [*used, "unpack.c"]),
        "prefix": prefix,
        "name": printing.quoted(net.name),
        "identity": calls.weights.header.identity.hex(),
        "threads": lowered.threads,
        "ports": "\n".join([*inputs, "", *outputs]),
        "variants": " ".join(f"{_KERNELS}/{name}" for name in kernels.variants()),
        "inputs": printing.demo_tensors(lowered.inputs),
        "outputs": printing.demo_tensors(lowered.outputs),
        "tensor_bytes": sum(x.nbytes for x in samples.tensors[0]),
        "samples": len(samples.tensors),
        "sample_kind": samples.kind,
        "tolerance": TOLERANCE,
    }
    templates = _templates()
    texts = {
        _renamed(name, prefix): _filled(text, prefix, gaps) for name, text in templates.items()
    }
    for name in kernels.with_includes([*used, *kernels.variants(), *_borrowed_by(templates)]):
        texts[f"{_KERNELS}/{name}"] = source(name)

    contents: Contents = {name: [text.encode()] for name, text in texts.items()}
    contents[f"{prefix}.weights"] = calls.weights.chunks
    contents["samples.bin"] = [np.asarray(x).tobytes() for xs in samples.tensors for x in xs]
    manifest = {
        "netbrew_c": 1,
        "name": net.name,
        "prefix": prefix,
        **sizes,
        "inputs": [_described(*port) for port in lowered.inputs],
        "outputs": [_described(*port) for port in lowered.outputs],
        "files": sorted(contents),
        **{key: extras.get_json(net, key) for key in _CARRIED},
    }
    return contents | {MANIFEST: [json.dumps(manifest, indent=1).encode(), b"\n"]}


def _templates() -> dict[str, str]:
    paths = [TEMPLATE / "Makefile", TEMPLATE / "CMakeLists.txt", *TEMPLATE.rglob("*.[ch]")]
    return {path.relative_to(TEMPLATE).as_posix(): path.read_text("utf-8") for path in paths}


def _borrowed_by(templates: Mapping[str, str]) -> set[str]:
    """The native back end's headers that the templates include."""
    included = {path for text in templates.values() for path in kernels.includes(text)}
    return {PurePosixPath(p).name for p in included} - {PurePosixPath(p).name for p in templates}


def _renamed(text: str, prefix: str) -> str:
    text = re.sub(r"\bmodel(?=_|\.h\b|\.weights\b)", prefix, text)
    return re.sub(r"(\b|(?<=-D))MODEL(?=_)", prefix.upper(), text)


def _filled(template: str, prefix: str, gaps: Mapping[str, object]) -> str:
    """In one pass, so that nothing in a name is taken for a gap."""
    return re.sub(r"@(\w+)@", lambda gap: str(gaps[gap[1]]), _renamed(template, prefix))


def _described(name: str, value: Value) -> dict[str, Any]:
    grid = value.quantisation
    quantised = {"scale": float(grid.scale), "zero_point": int(grid.zero_point)} if grid else {}
    return {"name": name, "dtype": value.dtype.name, "shape": list(value.shape), **quantised}
