"""Fuses a depthwise convolution with the convolutions around it, where the images are large."""

from collections import Counter
from typing import NamedTuple, TypeGuard

from interpreter.symbolic.sizes import round_up, surely
from predictor.plan.builder import Builder
from predictor.plan.catalog import kernels
from predictor.plan.convolution import WIDEST_VECTOR
from predictor.plan.steps import Call, Parameters, PlanStep, views_of
from predictor.plan.views import View
from predictor.plan.windows import Sweep

CACHED = 1 << 18
"""An image of at most this many floats stays in the cache anyway."""


class _Operands(NamedTuple):
    """The operands of the kernels that take an nb_conv."""

    y: View
    x: View
    weights: View
    bias: View | None
    residual: View | None
    slopes: View | None
    scratch: View | None = None
    gate: View | None = None


def _operands(call: Call) -> _Operands:
    return _Operands(*call.operands)  # type: ignore[arg-type]


def follows_depthwise(b: Builder) -> bool:
    """Whether the last step is depthwise. A call fused with it must not overwrite an input."""
    return any(map(_is_depthwise, b.block.steps[-1:]))


def join_bottlenecks(b: Builder) -> None:
    """Fuse the calls in the plan's outermost block, once it has all its steps."""
    uses = Counter(view.buffer for step in b.block.walk() for view in views_of(step))

    def feeds(first: Call, second: Call) -> bool:
        result = _operands(first).y
        is_private = result.buffer.role == "arena" and uses[result.buffer] == 2
        return is_private and result.is_same(_operands(second).x)

    waiting, b.block.steps = b.block.steps[::-1], []
    while waiting:
        step = waiting.pop()
        if not _is_depthwise(step):
            b.add(step)
            continue
        expand = project = None
        before, after = b.block.steps[-1], waiting[-1] if waiting else None
        if _is_conv(before) and not _operands(before).residual and feeds(before, step):
            expand = before
            b.block.steps.pop()
        if _is_conv(after) and _is_pointwise(after) and feeds(step, after):
            project = after
            waiting.pop()
        _join(b, expand, step, project)


def _is_depthwise(step: PlanStep) -> TypeGuard[Call]:
    if not (isinstance(step, Call) and step.kernel.startswith("depthwise_")):
        return False
    is_plain = step.parameters["window"]["dilation_y"] == 1 and not _operands(step).slopes
    return is_plain and _joined_kernel(step) in kernels()


def _joined_kernel(depthwise: Call) -> str:
    return depthwise.kernel.replace("depthwise", "bottleneck")


def _is_conv(step: PlanStep | None) -> TypeGuard[Call]:
    if not (isinstance(step, Call) and step.kernel == "conv"):
        return False
    return not (_operands(step).slopes or _operands(step).gate)


def _is_pointwise(conv: Call) -> bool:
    window, (y, x, *_) = conv.parameters["window"], _operands(conv)
    is_unit = all(surely(window[name] == size) for name, size in Sweep().parameters().items())
    return is_unit and surely(y.shape[1] == x.shape[1])


def _join(b: Builder, expand: Call | None, depthwise: Call, project: Call | None) -> None:
    layers = {"expand": expand, "depthwise": depthwise, "project": project}
    calls = [call for call in layers.values() if call]
    middle, wide, *_ = _operands(depthwise)
    x, y = _operands(calls[0]).x, _operands(calls[-1]).y

    def apart() -> None:
        b.block.steps += calls

    def together() -> None:
        given = {name: dict(call.parameters) for name, call in layers.items() if call}
        step, parts = 0, depthwise.parts
        if project:
            row = given["depthwise"]["y"] = given["project"]["x"] = _in_rows(middle)
            step += row["row_step"]
        if expand:
            row = given["depthwise"]["x"] = given["expand"]["y"] = _in_rows(wide)
            step += row["row_step"] * depthwise.parameters["window"]["height"]
        residual = _operands(project).residual if project else None
        operands = [y, x, b.temporary([parts, step]), residual]
        for call in layers.values():
            operands += (_operands(call).weights, _operands(call).bias) if call else (None, None)
        *earlier, last = (call.node for call in calls)
        kernel, parameters = _joined_kernel(depthwise), {**given, "scratch_step": step}
        b.add(Call(last, kernel, parameters, tuple(operands), parts, earlier=tuple(earlier)))

    if len(calls) == 1 or y.buffer is x.buffer:
        apart()
    else:
        b.choose((wide if expand else middle).size - CACHED, together, apart)


def _in_rows(image: View) -> Parameters:
    """An nb_image for a buffer of a few rows, in which each pixel starts a cache line."""
    batch, height, width, channels = image.shape
    pitch = round_up(channels, WIDEST_VECTOR)
    if pitch % 256 == 0:  # or all pixels would share a few sets of the cache
        pitch += WIDEST_VECTOR
    sizes = {"batch": batch, "height": height, "width": width, "channels": channels}
    return {**sizes, "row_step": width * pitch, "pixel_step": pitch}
