"""What a node can do. Each docstring starts with the operands.

Values are float32 unless it says otherwise. An image has its channels last: [batch, ..., channels].
A node whose output turns out to be empty does nothing.

A quantised value is uint8, unless it is a constant. A node that moves elements keeps their type.
`Linear`, `Pool`, and `Binary`'s add and mul also take quantised values, and compute with the real
numbers that they represent. A quantised result can have no activation except a clamp.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from interpreter.executor import Step
from interpreter.symbolic.sizes import Size
from interpreter.window import Geometry
from netdef.tensors import Shape
from predictor.ir.graph import Graph, Value


class Function(NamedTuple):
    """A function of one float, and its parameters. `ir/functions.py` has them all."""

    name: str
    a: float = 0.0
    b: float = 0.0


IDENTITY = Function("identity")


@dataclass(eq=False, repr=False)
class Kind:
    """A node's operation and settings. It is immutable, and hashable if no size is symbolic."""

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    @property
    def name(self) -> str:
        """The name that patterns match."""
        return type(self).__name__

    @property
    def regions(self) -> tuple[Graph, ...]:
        return ()


@dataclass(eq=False, repr=False)
class Activated(Kind):
    """A kind whose kernel can also apply a function to its result."""

    activation: Function = field(default=IDENTITY, kw_only=True)


# ---- Products ----


class LinearOperands(NamedTuple):
    """The result is `activation(product(x * gate, weight) * scale + bias + residual)`."""

    x: Value
    weight: Value
    scale: Value | None = None
    bias: Value | None = None
    """This and `scale` have one number for each output channel."""
    residual: Value | None = None
    gate: Value | None = None
    """One number for each input channel of each image."""
    slopes: Value | None = None
    """In place of the activation: a PRelu, with one slope for each output channel."""
    zero_point: Value | None = None
    """One uint8: the zero point of a quantised x, if it is known only at run time."""


@dataclass(eq=False, repr=False)
class Linear(Activated):
    """`LinearOperands`. x and a constant weight may be quantised.

    The output may then be int32, holding the raw sums. Or it may be quantised too: the only other
    operand is then a constant int32 bias, in the same units as the sums.
    """

    residual_last: bool = field(default=False, kw_only=True)
    """Whether the residual is added after the activation instead."""
    as_qnnpack: bool = field(default=False, kw_only=True)
    """Whether a quantised result is worked out in fixed point, which rounds twice."""


@dataclass(eq=False, repr=False)
class Conv(Linear):
    """On images of one to three axes. The weight is [outputs, inputs / group, ...]."""

    geometry: Geometry
    group: int


@dataclass(eq=False, repr=False)
class ConvTranspose(Linear):
    """The weight is [inputs, outputs / group, height, width]. The pads crop the output."""

    geometry: Geometry
    group: int


@dataclass(eq=False, repr=False)
class Dense(Linear):
    """Along the last axis. The weight is [outputs, inputs]."""


@dataclass(eq=False, repr=False)
class MatMul(Kind):
    """[..., M, K] and [..., K, N], of one rank. The leading axes broadcast."""


@dataclass(eq=False, repr=False)
class Attention(Kind):
    """Queries, transposed keys and values as for `MatMul`, then a bool mask and a bias or None.

    The result is `softmax(where(mask, queries @ keys * scale, fill) + bias) @ values`.
    """

    scale: float
    fill: float = 0.0
    mask_keeps: bool = True
    """If not, the fill goes where the mask is true."""
    zeroes_nan: bool = False
    """Whether a row of the softmax that is NaN counts as zeros."""


# ---- Element by element. Operands have the output's rank, and broadcast to its shape. ----


@dataclass(eq=False, repr=False)
class Unary(Kind):
    function: Function

    @property
    def name(self) -> str:
        return self.function.name


@dataclass(eq=False, repr=False)
class Binary(Activated):
    """Two values of one type, which may also be an integer or bool. Comparisons give bool."""

    function: str

    @property
    def name(self) -> str:
        return self.function


@dataclass(eq=False, repr=False)
class Affine(Activated):
    """x, scale and bias: `x * scale + bias`."""


@dataclass(eq=False, repr=False)
class Where(Kind):
    """A bool, and two values of any one type."""


@dataclass(eq=False, repr=False)
class Cast(Kind):
    """From any type to the output's, as C does it."""


@dataclass(eq=False, repr=False)
class Quantize(Kind):
    """x; then one scale and one uint8 zero point, unless the output's type already has them."""


@dataclass(eq=False, repr=False)
class Dequantize(Kind):
    """A quantised x."""


@dataclass(eq=False, repr=False)
class Table(Kind):
    """Bytes of any type. Each is used as an unsigned index into this table of 256."""

    levels: bytes


# ---- Along axes ----


@dataclass(eq=False, repr=False)
class Pool(Kind):
    """An image of one to three axes. Every window holds a pixel, and has no dilation."""

    function: Literal["max", "mean"]
    geometry: Geometry
    count_padding: bool = False
    """Whether a mean divides by the kernel's size, and not by the number of pixels under it."""
    as_qnnpack: bool = False
    """Whether a quantised mean rounds ties away from zero."""


@dataclass(eq=False, repr=False)
class Reduce(Kind):
    """x, which may be integers. The axes are not empty, and are kept with a size of one."""

    function: Literal["sum", "mean", "max", "min"]
    axes: Shape

    @property
    def name(self) -> str:
        return f"reduce_{self.function}"


@dataclass(eq=False, repr=False)
class ArgReduce(Kind):
    """x, which may be integers: the index of the first extreme. The axis is kept."""

    function: Literal["max", "min"]
    axis: int


@dataclass(eq=False, repr=False)
class TopK(Kind):
    """x, which may be integers: its largest elements along the axis, and their indices."""

    axis: int


@dataclass(eq=False, repr=False)
class CumSum(Kind):
    """x, which may be integers: the running sum along the axis."""

    axis: int
    exclusive: bool
    reverse: bool


@dataclass(eq=False, repr=False)
class Softmax(Kind):
    axis: int


@dataclass(eq=False, repr=False)
class ByteSoftmax(Kind):
    """A quantised matrix, and an int32 table of exponentials, by distance below a row's maximum.

    Each result is its exponential divided by the row's sum, in steps of 1 / 256.
    """


@dataclass(eq=False, repr=False)
class LayerNorm(Activated):
    """x, then a scale and a bias or None. It works along the last axis."""

    epsilon: float
    centred: bool = True
    """If not, the mean is not subtracted, and x is divided by its root mean square."""


@dataclass(eq=False, repr=False)
class GroupNorm(Activated):
    """An image, then a scale and a bias for each channel."""

    groups: int
    epsilon: float


@dataclass(eq=False, repr=False)
class LRN(Kind):
    """`x * (bias + alpha / size * sum(x²)) ** -beta`, summed over `size` (odd) nearby channels."""

    size: int
    alpha: float
    beta: float
    bias: float


@dataclass(eq=False, repr=False)
class Resize(Kind):
    """x, then for each of one or two adjacent axes: int64 indices and weights, [taps, outputs].

    Along an axis, an output is the weighted sum of its taps. One tap needs no weights.
    """

    axes: Shape


@dataclass(eq=False, repr=False)
class Bags(Kind):
    """A table [rows, width], a vector of indices, the length of each bag, and weights or None."""

    mean: bool


@dataclass(eq=False, repr=False)
class OfBoxes(Kind):
    """The base of the kinds in `detection.py`, a module that is imported only for detectors."""


# ---- Moving elements of any type ----


@dataclass(eq=False, repr=False)
class Gather(Kind):
    """x, and a vector of indices along the axis."""

    axis: int
    wraps: bool = False
    """Whether negative ones count from the end."""


@dataclass(eq=False, repr=False)
class Scatter(Kind):
    """A matrix, a vector of int64 row indices, and a replacement row for each index."""

    function: Literal["add", "mul", "max", "min"] | None = None
    """If given, combines the old row with the new one instead. For float32 or int64 only."""


@dataclass(eq=False, repr=False)
class NonZero(Kind):
    """A vector of bools. It gives how many are true, and a vector with their indices first."""


@dataclass(eq=False, repr=False)
class Pad(Kind):
    """x, which starts at `before` in the output. A reflection is shorter than its axis."""

    before: Shape
    mode: Literal["constant", "reflect", "edge"]
    value: float = 0.0


@dataclass(eq=False, repr=False)
class Concat(Kind):
    axis: int


@dataclass(eq=False, repr=False)
class Slice(Kind):
    """The block of the output's shape that begins at `starts`."""

    starts: Shape


@dataclass(eq=False, repr=False)
class Transpose(Kind):
    axes: Shape


@dataclass(eq=False, repr=False)
class Reshape(Kind):
    """The same elements in the output's shape."""


@dataclass(eq=False, repr=False)
class Expand(Kind):
    """x, of the output's rank, broadcast to its shape."""


# ---- Between sizes and tensors ----


@dataclass(eq=False, repr=False)
class Range(Kind):
    """No operand. A vector of integers."""

    start: int
    step: int


@dataclass(eq=False, repr=False)
class Sizes(Kind):
    """No operand. A short tensor of integers, whose elements are these."""

    sizes: Shape


@dataclass(eq=False, repr=False)
class ReadSizes(Kind):
    """A short tensor of integers, which become the values of these symbols. It has no output."""

    symbols: tuple[Size, ...]


# ---- Regions ----


@dataclass(eq=False, repr=False)
class If(Kind):
    """One integer or bool, then the inputs of both branches. It gives the outputs of one."""

    then: Graph
    otherwise: Graph

    @property
    def regions(self) -> tuple[Graph, ...]:
        return self.then, self.otherwise


@dataclass(eq=False, repr=False)
class Loop(Kind):
    """A condition as for `If`, then the body's inputs, of which the first few are carried.

    The body gives the next condition, the next of each carried value, and then any rows. The loop
    gives the final carried values, and then each row stacked over all iterations on a new first
    axis.
    """

    body: Graph
    carried: int
    turn: Size
    """The iteration number, from zero, as the body sees it."""
    trips: int | None
    """The maximum number of iterations."""

    @property
    def regions(self) -> tuple[Graph, ...]:
        return (self.body,)


# ---- In Python ----


@dataclass(eq=False, repr=False)
class Reference(Kind):
    """An operator as the net has it, run by the interpreter in the run's environment.

    Blobs that are not tensors of a known type are not graph values, and stay in that environment.
    """

    step: Step
    reason: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    """The names of the node's operands, and of its outputs."""
    finished: tuple[str, ...] = ()
    """The blobs that need not stay in the environment afterwards."""
    is_needed: bool = True
    """Whether it runs even if nothing reads its outputs."""
    is_watched: bool = False
    """Whether seeing it run would give a better graph."""


@dataclass(eq=False, repr=False)
class Spill(Kind):
    """x, which is put into the run's environment. It has no output."""

    blob: str
