"""The annotations with which an operator's signature describes its blobs and arguments.

A positional parameter is a blob: a `Tensor`, one of the narrower kinds below, an `Int8Tensor`, or
an unchecked `Blob`. A keyword-only parameter is an argument, decoded by its annotation:

- `int`, `float`, `bool`, `str`, `bytes`, a `Literal`, or a `tuple[..., ...]` of them;
- `Tensor`, for a list of any length as a read-only array, or `Any`, for whatever is stored;
- a class with `from_argument(value)`, which is built from that argument, as `Program` is;
- a class with `from_arguments(*, ...)`, which is built from several, as `Window` is.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

import numpy as np

from interpreter.symbolic.tensors import SymbolicTensor
from netdef.tensors import Blob, Int8Tensor, Tensor, describe, read_only


@dataclass(frozen=True)
class Elements:
    """The element types that an input accepts, and the one to convert others to."""

    accepted: str  # numpy's one-letter codes
    usual: type[np.generic]
    wording: str


FLOATS = Elements("efd", np.float32, "floating point")
INTEGERS = Elements("bhilqBH", np.int64, "integers")
BYTES = Elements("B", np.uint8, "uint8")
BOOLS = Elements("?", np.bool_, "bool")

FloatTensor: TypeAlias = Annotated[Tensor, FLOATS]
IntTensor: TypeAlias = Annotated[Tensor, INTEGERS]
ByteTensor: TypeAlias = Annotated[Tensor, BYTES]
BoolTensor: TypeAlias = Annotated[Tensor, BOOLS]

Ints: TypeAlias = tuple[int, ...]
Floats: TypeAlias = tuple[float, ...]
Strings: TypeAlias = tuple[str, ...]
Order: TypeAlias = Literal["NCHW", "NHWC"]

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Input:
    """One positional parameter."""

    name: str
    optional: bool
    holder: type  # np.ndarray, Int8Tensor or object
    elements: Elements | None

    def check(self, blob: Blob) -> None:
        holder = (np.ndarray, SymbolicTensor) if self.holder is np.ndarray else self.holder
        if not isinstance(blob, holder):
            wanted = "a quantised tensor" if self.holder is Int8Tensor else "a tensor"
        elif self.elements and blob.dtype.char not in self.elements.accepted:  # type: ignore[attr-defined]
            wanted = self.elements.wording
        else:
            return
        raise ValueError(f"its input {self.name} should be {wanted}, but is {describe(blob)}")


@dataclass(frozen=True)
class Keyword:
    """One keyword-only parameter."""

    name: str
    annotation: Any
    default: Any


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Input, ...]
    variadic: Input | None
    keywords: tuple[Keyword, ...]
    open: bool  # whether it takes **arguments, and so gets the undeclared ones too

    def input_at(self, position: int) -> Input | None:
        return self.inputs[position] if position < len(self.inputs) else self.variadic

    def inputs_for(self, count: int) -> list[Input]:
        """The parameters that `count` blobs bind to."""
        least = sum(not parameter.optional for parameter in self.inputs)
        most = len(self.inputs)
        if count < least or (count > most and not self.variadic):
            span = " or more" if self.variadic else f" to {most}" if most > least else ""
            raise ValueError(f"it takes {least}{span} inputs, but was given {count}")
        return [parameter for i in range(count) if (parameter := self.input_at(i))]

    def bind(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """A value for each keyword. Unknown arguments are ignored, as in Caffe2."""
        bound = dict(arguments) if self.open else {}
        for keyword in self.keywords:
            if hasattr(keyword.annotation, "from_arguments"):
                build = keyword.annotation.from_arguments
                bound[keyword.name] = build(**schema_of(build).bind(arguments))
            elif keyword.name in arguments:
                bound[keyword.name] = _decode(keyword, arguments[keyword.name])
            elif keyword.default is not REQUIRED:
                bound[keyword.name] = keyword.default
            elif keyword.name != "context":
                raise ValueError(f"it needs the argument {keyword.name!r}")
        return bound


@cache
def schema_of(function: Callable[..., Any]) -> Schema:
    hints = get_type_hints(function, include_extras=True)
    inputs, variadic, keywords, is_open = [], None, [], False
    for name, parameter in inspect.signature(function).parameters.items():
        annotation = _without_none(hints.get(name, Any))
        if parameter.kind is parameter.VAR_KEYWORD:
            is_open = True
        elif parameter.kind is parameter.KEYWORD_ONLY:
            if name not in hints and isinstance(parameter.default, int | float | str):
                annotation = type(parameter.default)
            keywords.append(Keyword(name, annotation, parameter.default))
        elif parameter.kind is parameter.VAR_POSITIONAL:
            variadic = _input(name, annotation, optional=True)
        else:
            inputs.append(_input(name, annotation, optional=parameter.default is not REQUIRED))
    return Schema(tuple(inputs), variadic, tuple(keywords), is_open)


def _input(name: str, annotation: Any, optional: bool) -> Input:
    if get_origin(annotation) is Annotated:
        return Input(name, optional, np.ndarray, get_args(annotation)[1])
    holder = Int8Tensor if annotation is Int8Tensor else object
    return Input(name, optional, np.ndarray if _is_tensor(annotation) else holder, None)


def _is_tensor(annotation: Any) -> bool:
    return annotation is np.ndarray or get_origin(annotation) is get_origin(Tensor)


def _without_none(annotation: Any) -> Any:
    options = [option for option in get_args(annotation) if option is not NoneType]
    is_optional = get_origin(annotation) in (Union, UnionType) and len(options) == 1
    return options[0] if is_optional else annotation


def _decode(keyword: Keyword, value: Any) -> Any:
    annotation = keyword.annotation
    if hasattr(annotation, "from_argument"):
        return annotation.from_argument(value)
    if _is_tensor(annotation):
        return read_only(np.atleast_1d(np.array(value, object) if type(value) is bytes else value))
    try:
        if get_origin(annotation) is tuple:
            items = value.tolist() if isinstance(value, np.ndarray) else [value]
            return tuple(_decode_one(get_args(annotation)[0], item) for item in items)
        return _decode_one(annotation, value)
    except ValueError as error:
        raise ValueError(f"the argument {keyword.name!r} {error}") from None


def _decode_one(kind: Any, value: Any) -> Any:
    if get_origin(kind) is Literal:
        options = get_args(kind)
        given = _decode_one(type(options[0]), value)
        for option in options:
            if str(option).lower() == str(given).lower():
                return option
        raise ValueError(f"should be {' or '.join(map(repr, options))}, but is {given!r}")
    if kind is str and isinstance(value, bytes):
        return value.decode(errors="replace")
    if kind in (int, float, bool) and isinstance(value, int | float):
        if kind is float or float(value).is_integer():
            return kind(value)
    elif kind not in (int, float, bool, str, bytes) or isinstance(value, kind):
        return value
    found = "a list" if isinstance(value, np.ndarray | list) else f"{value!r:.40}"
    raise ValueError(f"should be one {kind.__name__}, but is {found}")
