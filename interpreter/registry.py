"""The table of operators, and all that other packages need to know of each."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, overload

from interpreter.schema import Schema, schema_of

Function = TypeVar("Function", bound=Callable[..., Any])
Effect: TypeAlias = Literal["random", "state", "reads files", "writes files"]
LayerKind: TypeAlias = Literal[
    "convolution", "transposed convolution", "dense", "scaling", "lookup"
]

ANY_TYPE: None = None
NO_TYPE = ()
NUMBERS = ("float32", "float64", "int32", "int64")

# Importing every family takes longer than most models' first run, and most need only these.
_USUAL_FAMILIES = (
    *("activations", "conv", "pool", "fills", "reshaping", "joining", "linear", "arithmetic"),
    *("channel_scaling", "normalization", "selection", "reductions", "images", "tiling"),
    *("patterns", "onnx.shapes", "onnx.slicing", "onnx.elementwise", "onnx.gathering"),
    *("onnx.reductions", "onnx.quantised", "control"),
)


class Operator(NamedTuple):
    """A registered operator. The fields after `function` are its traits: `operator`'s keywords."""

    name: str
    function: Callable[..., Any]
    shape: Callable[..., Any] | None = None
    """Its rule in `interpreter.shapes`, if the outputs' shapes can be known without the data."""
    auxiliary: tuple[int, ...] = ()
    """The positions of outputs that are by-products, and not a model's results."""
    effect: Effect | None = None
    """Any side effect, or dependence on something other than its inputs."""
    layer: LayerKind | None = None
    """Its kind of layer, if it has weights: a lookup's first input, or the others' later inputs."""
    moves: bool = False
    """Whether it only rearranges its first input. It then keeps the type, and costs no FLOPs."""
    unpacks: bool = False
    """Whether it widens compact weights, so that the optimiser should not constant-fold it."""
    keeps_type: Literal["first", "all"] | None = None
    """Which of its inputs have the type of its result."""
    terms: Callable[..., int] | None = None
    """For non-layers: the multiply-adds per output element, given the inputs and arguments."""
    caffe2_types: tuple[str, ...] | None = ("float32",)
    """The types of first input that the real Caffe2 supports; empty if it lacks the operator."""
    on_cudnn: bool = False
    """Whether Caffe2's builders ask for cuDNN as its engine."""
    in_place: bool = False
    """Whether it changes a few rows of tables, which it gets from `ownership.writable`."""
    accumulates: bool = False
    """Whether it adds to what its outputs held before, even if they are not among its inputs."""

    @property
    def schema(self) -> Schema:
        return schema_of(self.function)

    @property
    def weights(self) -> slice:
        """Which of its inputs are learned, or may be."""
        return slice(1) if self.layer == "lookup" else slice(1, None if self.layer else 0)


_OPERATORS: dict[str, Operator] = {}


@overload
def operator(function: Function, /) -> Function: ...
@overload
def operator(
    *names: str,
    shape: Callable[..., Any] | None = None,
    auxiliary: tuple[int, ...] = (),
    effect: Effect | None = None,
    **traits: Any,
) -> Callable[[Function], Function]: ...
def operator(
    *names: Any,
    shape: Callable[..., Any] | None = None,
    auxiliary: tuple[int, ...] = (),
    effect: Effect | None = None,
    **traits: Any,
) -> Any:
    """Register a function as an operator, under `names` or else under its own name.

    Its positional parameters are the input blobs, and its keyword-only ones the arguments. It
    returns its output, or a tuple of them, and never writes to an input. To refuse, it raises a
    ValueError with a short reason. A keyword named `context` receives the step's `Context`.
    """
    if names and callable(names[0]):
        return operator()(names[0])

    def register(function: Function) -> Function:
        if not function.__module__.startswith("interpreter.ops."):
            import_operators()  # so that a built-in cannot later displace the user's
        for name in names or (function.__name__,):
            _OPERATORS[name] = Operator(name, function, shape, auxiliary, effect, **traits)
        return function

    return register


@cache
def import_operators() -> None:
    package = importlib.import_module("interpreter.ops")
    for module in pkgutil.walk_packages(package.__path__, "interpreter.ops."):
        importlib.import_module(module.name)


class _Registry(Mapping[str, Operator]):
    def __getitem__(self, name: str) -> Operator:
        for family in _USUAL_FAMILIES:
            if name in _OPERATORS:
                return _OPERATORS[name]
            importlib.import_module(f"interpreter.ops.{family}")
        if name not in _OPERATORS:
            import_operators()
        return _OPERATORS[name]

    def __iter__(self) -> Iterator[str]:
        import_operators()
        return iter(_OPERATORS)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def operators() -> Mapping[str, Operator]:
    """Every operator by name. The modules under interpreter/ops are imported as they are needed."""
    return _Registry()


def traits_of(name: str) -> Operator:
    """The operator's entry, or one with the default traits if it is unknown."""
    return operators().get(name) or Operator(name, lambda: None)


def names_of(function: Callable[..., Any]) -> list[str]:
    """The names under which a function is registered."""
    return [name for name, entry in _OPERATORS.items() if entry.function is function]
