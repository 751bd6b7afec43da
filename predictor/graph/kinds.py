"""What a node can do.

Apart from a `Reference`, a node reads and writes float32 values that are not empty; `Cast`,
`Concat`, `Slice`, `Transpose` and `Reshape` also take int32 and uint8. An image is [batch, height,
width, channels]. The arrays here never change, may have any strides, and are the same objects in
every graph of one model, so what is made from them can be `shared`.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from interpreter.executor import Step
from interpreter.window import Geometry
from netdef.tensors import Shape, Tensor


class Bounds(NamedTuple):
    """Results are raised to `low`, then cut to `high`. NaN passes through."""

    low: float = -math.inf
    high: float = math.inf


UNBOUNDED = Bounds()


@dataclass(frozen=True, eq=False)
class Conv:
    """`clamp(convolve(x, weight) * scale + bias + residual)`. The residual is a second input."""

    weight: Tensor
    """[outputs, inputs / group, height, width]"""
    geometry: Geometry
    group: int
    scale: Tensor | None = None
    """One for each output, to be multiplied into the weight when that is packed."""
    bias: Tensor | None = None
    clamp: Bounds = UNBOUNDED


@dataclass(frozen=True, eq=False)
class ConvTranspose:
    """Like `Conv`, without a residual. The geometry's pads are cropped from the output."""

    weight: Tensor
    """[inputs, outputs / group, height, width]"""
    geometry: Geometry
    group: int
    scale: Tensor | None = None
    bias: Tensor | None = None
    clamp: Bounds = UNBOUNDED


@dataclass(frozen=True, eq=False)
class Dense:
    """`clamp(x @ weight.T + bias)`, for a matrix x."""

    weight: Tensor
    bias: Tensor | None = None
    clamp: Bounds = UNBOUNDED


@dataclass(frozen=True)
class MatMul:
    """[..., M, K] times [..., K, N], with the same leading axes."""


@dataclass(frozen=True, eq=False)
class Affine:
    """`clamp(x * scale + bias)`, with one scale and one bias for each place on the last axis."""

    scale: Tensor
    bias: Tensor
    clamp: Bounds = UNBOUNDED


@dataclass(frozen=True)
class Binary:
    """Two inputs of the output's rank, which broadcast. `prelu` takes x and the slopes."""

    function: Literal["add", "sub", "mul", "div", "max", "min", "prelu"]
    clamp: Bounds = UNBOUNDED


@dataclass(frozen=True)
class Unary:
    function: Literal["leaky_relu", "elu", "sigmoid", "tanh", "exp", "abs", "sqrt", "erf", "gelu"]
    alpha: float = 0.0


@dataclass(frozen=True)
class Clamp:
    clamp: Bounds


RELU = Clamp(Bounds(low=0.0))


@dataclass(frozen=True)
class Select:
    """The second input where the first is positive, and else the third. They broadcast."""


@dataclass(frozen=True)
class Cast:
    """From int32 or uint8 to float32, or from a float32 between 0 and 255 down to a uint8."""


@dataclass(frozen=True)
class MaxPool:
    """Every window holds a pixel of the image, and has no dilation."""

    geometry: Geometry


@dataclass(frozen=True)
class AveragePool:
    """Every window holds a pixel of the image, and has no dilation."""

    geometry: Geometry
    count_padding: bool
    """Whether to divide by the kernel's size, and not by the number of pixels under it."""


@dataclass(frozen=True)
class LRN:
    """`x * (bias + alpha / size * sum(x²)) ** -beta`, summed over `size` (odd) nearby channels."""

    size: int
    alpha: float
    beta: float
    bias: float


@dataclass(frozen=True, eq=False)
class InstanceNorm:
    """Standardise each channel of each image, then as `Affine`."""

    scale: Tensor
    bias: Tensor
    epsilon: float


@dataclass(frozen=True)
class Standardise:
    """Give each row of a matrix a mean of 0 and a variance of 1."""

    epsilon: float


@dataclass(frozen=True)
class Softmax:
    """Along the rows of a matrix."""


@dataclass(frozen=True)
class Pad:
    """Grow an image's height and width. A reflection is shorter than the image."""

    before: Shape
    after: Shape
    mode: Literal["constant", "reflect", "edge"]
    value: float


@dataclass(frozen=True)
class ChannelShuffle:
    """See an image's channels as [group, rest], and transpose them."""

    group: int


@dataclass(frozen=True)
class Concat:
    axis: int


@dataclass(frozen=True)
class Slice:
    """The block of the output's shape that begins at `starts`."""

    starts: Shape


@dataclass(frozen=True, eq=False)
class Take:
    indices: Tensor
    """A vector of places on the axis, none of them negative."""
    axis: int


@dataclass(frozen=True)
class Transpose:
    axes: Shape


@dataclass(frozen=True)
class Reshape:
    """The same elements in the output's shape."""


@dataclass(frozen=True)
class Reference:
    """An operator as the net has it, on values of any type and in the net's own layout."""

    step: Step


Kind: TypeAlias = (
    Conv
    | ConvTranspose
    | Dense
    | MatMul
    | Affine
    | Binary
    | Unary
    | Clamp
    | Select
    | Cast
    | MaxPool
    | AveragePool
    | LRN
    | InstanceNorm
    | Standardise
    | Softmax
    | Pad
    | ChannelShuffle
    | Concat
    | Slice
    | Take
    | Transpose
    | Reshape
    | Reference
)
