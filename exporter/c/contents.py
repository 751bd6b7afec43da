"""The files of an exported folder.

The files in template/ are written for the prefix `model`, and have gaps like `@name@`. A line like
`@if varies@` starts a section that is kept only if the condition holds, and that ends at the next
`@if` or `@end@`. A file that comes out empty is not written.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from exporter.bundled_answers import tolerance_for
from exporter.c import kernels, printing, tables
from exporter.c.folder import MANIFEST, Contents
from exporter.c.labels import label_gaps
from exporter.c.layout import Layout
from exporter.c.lowering import Lowered
from exporter.c.photos import photo_gaps
from exporter.c.ports import Port
from exporter.c.samples import Samples
from netdef import extras
from netdef.model import Model
from predictor.plan.catalog import source

TEMPLATE = Path(__file__).with_name("template")
_KERNELS = "src/kernels"
_CARRIED = ("labels", "preprocessing", "baked_preprocessing")


def contents_of(
    model: Model, lowered: Lowered, layout: Layout, samples: Samples, prefix: str
) -> Contents:
    net, used = model.predict_net, kernels.files_defining(tables.kernels_of(layout))
    sizes = {
        "weights_bytes": layout.weights.header.size,
        "packed_bytes": layout.packed_bytes,
        "arena_bytes": layout.arena_bytes,
    }
    inputs = printing.ports(prefix, "input", lowered.inputs, lowered.varies)
    outputs = printing.ports(prefix, "output", lowered.outputs, lowered.varies)
    ports, packs = lowered.inputs + lowered.outputs, lowered.options.keeps_packed
    gaps = {
        **sizes,
        **tables.plan(layout),
        **tables.variant(layout, used),
        **photo_gaps(model, lowered.inputs, lowered.signature.image_info, lowered.varies),
        **label_gaps(extras.labels(net)),
        "fixed": not lowered.varies,
        "varies": lowered.varies,
        "packs": packs,
        "in_place": not packs,
        "rank": max(1, *(len(port.axes) for port in ports)),
        "least_shapes": ", ".join(printing.shape(port.smallest) for port in lowered.inputs),
        "most_shapes": ", ".join(printing.shape(port.largest) for port in lowered.inputs),
        "output_ranks": ", ".join(str(len(port.axes)) for port in lowered.outputs),
        "prefix": prefix,
        "name": printing.quoted(net.name),
        "identity": layout.weights.header.identity.hex(),
        "threads": lowered.options.threads,
        "ports": "\n".join([*inputs, "", *outputs]),
        "variants": " ".join(f"{_KERNELS}/{name}" for name in kernels.variants()),
        "inputs": printing.demo_tensors(lowered.inputs),
        "outputs": printing.demo_tensors(lowered.outputs),
        "tensor_bytes": sum(port.nbytes for port in ports),
        "samples": len(samples.tensors),
        "sample_kind": samples.kind,
        "tolerance": tolerance_for(net),
    }
    templates = _templates()
    texts = {
        _renamed(name, prefix): _filled(text, prefix, gaps) for name, text in templates.items()
    }
    for name in kernels.with_includes([*used, *kernels.variants(), *_borrowed_by(templates)]):
        texts[f"{_KERNELS}/{name}"] = source(name)

    contents: Contents = {name: [text.encode()] for name, text in texts.items() if text}
    contents[f"{prefix}.weights"] = layout.weights.chunks
    contents["samples.bin"] = [*samples.file(with_sizes=lowered.varies)]
    manifest = {
        "netbrew_c": 1,
        "name": net.name,
        "prefix": prefix,
        **sizes,
        "inputs": list(map(_described, lowered.inputs)),
        "outputs": list(map(_described, lowered.outputs)),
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
    return {PurePosixPath(path).name for path in included if path.startswith("kernels/")}


def _renamed(text: str, prefix: str) -> str:
    text = re.sub(r"\bmodel(?=_|\.h\b|\.weights\b)", prefix, text)
    return re.sub(r"(\b|(?<=-D))MODEL(?=_)", prefix.upper(), text)


def _filled(template: str, prefix: str, gaps: Mapping[str, object]) -> str:
    """Fill the gaps in one pass, so that an `@` in a user's name is never taken for a gap."""
    section = r"@if (\w+)@\n(.*?)(?:@end@\n|(?=@if ))"
    kept = re.sub(section, lambda part: part[2] if gaps[part[1]] else "", template, flags=re.DOTALL)
    return re.sub(r"@(\w+)@", lambda gap: str(gaps[gap[1]]), _renamed(kept, prefix))


def _described(port: Port) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": port.name, "dtype": port.dtype.name, "shape": port.largest}
    if port.varies:
        facts["min_shape"] = port.smallest
    if grid := port.quantisation:
        facts |= {"scale": float(grid.scale), "zero_point": int(grid.zero_point)}
    return facts
