"""The zoo and the recorded cases, exported and run by ONNX Runtime, against Caffe2's answers."""

import json
import re
import runpy
import subprocess
import sys
from itertools import product

import numpy as np
import onnx
import pytest

import netbrew
from benchmarks.shared import ROOT, SHARED
from exporter.onnx.exporting.model import convert
from exporter.onnx.exporting.table import exports
from netdef.init_net import InitNet
from netdef.proto import NetDef
from tests.support.onnx_runtime import session

ZOO = runpy.run_path(str(SHARED / "zoo" / "run.py"))
CONFORMANCE = runpy.run_path(str(SHARED / "conformance" / "run.py"))
TIERS = json.loads((SHARED / "conformance" / "tiers.json").read_text())
MANIFESTS = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(SHARED.glob("zoo/*/manifest.json"))
}
# The same files as mask_rcnn2go_int8, held to a rounding that ONNX leaves to the runtime.
del MANIFESTS["mask_rcnn2go_int8_exact"]

# The exceptions that docs/onnx.md states. The last is an operator in a recorded step net.
REFUSED = "rotated|soft NMS|first size varies|SortedSegmentRangeLogSumExp"
OF_EMPTY_TENSORS = ("344e3d51", "f903cbf4", "756fa0c8")  # two of Reshape, and one of Gather

FOR_OPENVINO = ("dlrm", "googlenet_legacy_pad", "lstm", "mask_rcnn2go_int8", "style_crayon")
OPENVINO = """
import sys
sys.modules["openvino_telemetry"] = None
import openvino
openvino.Core().compile_model(sys.argv[1], "CPU")
"""


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_zoo_model_gives_its_answers_out_and_back(name, tmp_path):
    folder, manifest, path = SHARED / "zoo" / name, MANIFESTS[name], tmp_path / "model.onnx"
    init_net, predict_net, inputs = ZOO["build"](folder, manifest)
    model = netbrew.Model.load(init_net, predict_net)
    blobs = [blob for spec in manifest["outputs"] for blob in spec.get("columns", [spec["blob"]])]
    model.predict_net.external_output.extend(blobs)
    netbrew.export_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)

    runtime = session(path)
    types = {port.name: port.type for port in runtime.get_inputs()}
    assert {*types} == {*inputs}
    feeds = {n: x.astype(np.int64) if "int64" in types[n] else x for n, x in inputs.items()}
    results = dict(zip(blobs, runtime.run(blobs, feeds), strict=True))
    again = dict(zip(blobs, netbrew.Predictor(path).run(inputs, blobs), strict=True))
    if name in FOR_OPENVINO:
        subprocess.run([sys.executable, "-c", OPENVINO, path], check=True)
    path.unlink()
    expected = np.load(folder / "expected.npz")
    for spec, found in product(manifest["outputs"], (results, again)):
        if "columns" in spec:
            got = ZOO["detections"](*(found[blob] for blob in spec["columns"]))
        else:
            got = found[spec["blob"]]
        assert ZOO["compare"](spec, got, expected[spec["key"]]) <= 1, spec["blob"]


def test_every_core_operator_is_exported():
    assert [kind for kind in TIERS["core"] if kind not in exports.entries] == []


def exported_fault(case, fed):
    """What is wrong with the exported case, if its other inputs are its weights."""
    net, inputs = NetDef.FromString(case["net"]), case["inputs"]
    net.external_output[:] = case["outputs"]
    weights = InitNet.from_blobs({name: x for name, x in inputs.items() if name not in fed})
    shapes, dtypes = ({n: getattr(inputs[n], key) for n in fed} for key in ("shape", "dtype"))
    try:
        proto = convert(netbrew.Model(weights, net), shapes, dtypes).to_proto()
    except netbrew.OperatorError as error:
        return "refused" if re.search(REFUSED, str(error)) else str(error)
    onnx.checker.check_model(proto, full_check=True)
    runtime = session(proto)
    results = runtime.run(None, {p.name: as_text(inputs[p.name]) for p in runtime.get_inputs()})
    for (name, wanted), got in zip(case["outputs"].items(), results, strict=True):
        if wrong := CONFORMANCE["difference"](got, as_text(wanted), *case["tolerance"][name]):
            return f"{name}: {wrong}"
    return None


def as_text(x):
    """ONNX's strings are text, where Caffe2's are bytes."""
    return np.vectorize(bytes.decode, [object])(x) if x.dtype == object else x


def test_recorded_cases():
    faults, tried, refused = [], set(), set()
    for path in sorted(SHARED.glob("conformance/cases/*.npz")):
        for case in CONFORMANCE["load"](path) if path.stem in exports.entries else ():
            if case["raises"] or case["id"] in OF_EMPTY_TENSORS:
                continue
            if path.stem == "ONNXWhile" and not all(y.size for y in case["outputs"].values()):
                continue  # with no turn, Caffe2 gives int32 whatever the rows' type
            names, label = tuple(case["inputs"]), f"{path.stem} {case['id']}"
            tried.add(label)
            for fed in dict.fromkeys([names[:1], names]):
                if (wrong := exported_fault(case, fed)) == "refused":
                    refused.add(label)
                elif wrong:
                    faults.append(f"{label}, fed {fed}: {wrong}")
    assert not faults, "\n".join(faults)
    stated = f"{len(tried - refused):,} recorded cases pass, and {len(refused)} are refused"
    assert stated in (ROOT / "docs" / "onnx.md").read_text("utf-8")
