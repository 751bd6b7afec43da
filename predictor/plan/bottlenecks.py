"""Joins a depthwise convolution's call to those of its neighbours, where the images are large."""

from collections import Counter
from typing import Any

from interpreter.symbolic.sizes import round_up, surely
from predictor.plan.builder import Builder
from predictor.plan.catalog import kernels
from predictor.plan.convolution import WIDEST_VECTOR
from predictor.plan.steps import Block, Call, Parameters, Step, views_of
from predictor.plan.views import Buffer, View, require
from predictor.plan.windows import Sweep


CACHED = 1 << 18
"""Floats. An image of no more than these stays in the cache anyway."""


def follows_depthwise(b: Builder) -> bool:
    """If so, the next call must not write over an input: the first of the three may still read it."""
    return any(map(_is_depthwise, b.block.steps[-1:]))


def join_bottlenecks(b: Builder) -> None:
    """In the plan's outermost block, once it has all its steps."""
    uses = Counter(view.buffer for step in b.block.walk() for view in views_of(step))
    waiting, b.block.steps = b.block.steps[::-1], []
    while waiting:
        step = waiting.pop()
        if not (isinstance(step, Call) and _is_depthwise(step)):
            b.add(step)
            continue
        before, after = b.block.steps[-1], waiting[-1] if waiting else None
        expands = _is_conv(before) and not _operand(before, 4) and _feeds(before, step, uses)
        projects = _is_conv(after) and _is_pointwise(after) and _feeds(step, after, uses)
        layers = b.block.steps.pop() if expands else None, step, waiting.pop() if projects else None
        _join(b, *layers)


def _operand(step: Any, position: int) -> View | None:
    operand: View | None = step.operands[position]
    return operand


def _is_depthwise(step: Step) -> bool:
    if not (isinstance(step, Call) and step.kernel.startswith("depthwise_")):
        return False
    is_plain = step.parameters["window"]["dilation_y"] == 1 and not step.operands[5]
    return is_plain and _joined_kernel(step) in kernels()


def _joined_kernel(depthwise: Call) -> str:
    return depthwise.kernel.replace("depthwise", "bottleneck")


def _is_conv(step: Step | None) -> bool:
    """With no slopes and no gate."""
    return isinstance(step, Call) and step.kernel == "conv" and not any(step.operands[5:])


def _is_pointwise(conv: Any) -> bool:
    window, (y, x, *_) = conv.parameters["window"], conv.operands
    is_unit = all(surely(window[name] == size) for name, size in Sweep().parameters().items())
    return is_unit and surely(y.shape[1] == x.shape[1])


def _feeds(first: Any, second: Any, uses: Counter[Buffer]) -> bool:
    """Whether a call's result is for the next alone."""
    result: View = first.operands[0]
    is_private = result.buffer.role == "arena" and uses[result.buffer] == 2
    return is_private and result.is_same(second.operands[1])


def _join(b: Builder, expand: Any, depthwise: Any, project: Any) -> None:
    layers = {"expand": expand, "depthwise": depthwise, "project": project}
    calls: list[Call] = [call for call in layers.values() if call]
    middle, wide = depthwise.operands[:2]

    def apart() -> None:
        b.block.steps += calls

    def together() -> None:
        parameters = {name: dict(call.parameters) for name, call in layers.items() if call}
        step, parts = 0, depthwise.parts
        if project:
            row = parameters["depthwise"]["y"] = parameters["project"]["x"] = _in_rows(middle)
            step += row["row_step"]
        if expand:
            row = parameters["depthwise"]["x"] = parameters["expand"]["y"] = _in_rows(wide)
            step += row["row_step"] * depthwise.parameters["window"]["height"]
        (y, *_), (_, x, *_) = calls[-1].operands, calls[0].operands
        scratch = b.temporary([parts, step])
        operands = [y, x, scratch, project and project.operands[4]]
        for call in layers.values():
            operands += call.operands[2:4] if call else (None, None)
        nodes = tuple(call.node for call in calls)
        given = {**parameters, "scratch_step": step}
        b.add(Call(nodes[-1], _joined_kernel(depthwise), given, tuple(operands), parts, earlier=nodes[:-1]))

    if len(calls) == 1 or calls[-1].operands[0].buffer is calls[0].operands[1].buffer:
        apart()
    else:
        b.choose((wide if expand else middle).size - CACHED, together, apart)


def _in_rows(image: View) -> Parameters:
    """An nb_image for some of its rows, in which each pixel starts a cache line."""
    batch, height, width, channels = image.shape
    pitch = round_up(channels, WIDEST_VECTOR)
    pitch += WIDEST_VECTOR * (pitch % 256 == 0)
    sizes = {"batch": batch, "height": height, "width": width, "channels": channels}
    return {**sizes, "row_step": width * pitch, "pixel_step": pitch}
