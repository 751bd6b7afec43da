"""Preprocessing that is stored in a model, as a list of transforms' names and arguments."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from exporter.baking import PixelArithmetic
from netbrew import data
from netbrew.data.compose import Operation, flattened
from netdef import extras
from netdef.errors import FormatError, InputError, listing
from netdef.proto import NetDef
from netdef.tensors import Shape

# These leave pixels as bytes in [height, width, channels], and so can come before a baked net.
_SHAPING = (data.Decode, data.ToPIL, data.ToNumpy, data.Resize, data.CenterCrop, data.Grayscale)
_ARITHMETIC = (
    data.RgbToBgr,
    data.Rescale,
    data.Normalize,
    data.HWC2CHW,
    data.ToTensor,
    data.TypeCast,
)
_STORABLE: dict[str, Any] = {kind.__name__: kind for kind in (*_SHAPING, *_ARITHMETIC, data.PadEnd)}


def store(net: NetDef, steps: Operation | Sequence[Operation] | None, key: str) -> None:
    """Store `steps` in the net's argument `key`, or remove it if `steps` is None."""
    if steps is None:
        extras.set_extra(net, key, None)
    else:
        composed = data.Compose(steps if isinstance(steps, Sequence) else [steps])
        extras.set_json(net, key, [_as_entry(step) for step in flattened(composed)])


def stored(net: NetDef, key: str) -> data.Compose | None:
    """The steps stored in the net's argument `key`. Only those in _STORABLE are ever built."""
    entries = extras.get_json(net, key)
    try:
        return None if entries is None else data.Compose([_from_entry(e) for e in entries])
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"the model's '{extras.PREFIX}{key}' cannot be read: {error}") from None


def described(steps: data.Compose | None) -> list[str]:
    """Each step as the Python call that makes it, omitting default arguments."""
    return [_call_of(step) for step in flattened(steps)] if steps else []


def for_files(steps: data.Compose) -> data.Compose:
    """The steps from the bytes of an image file to one input, which has no batch axis yet."""
    decodes = isinstance(next(flattened(steps)), data.Decode)
    whole: list[Operation] = [] if decodes else [data.Decode()]
    for step in flattened(steps):
        # A grey Pillow image has no axis of channels, and a net needs one.
        whole += [np.atleast_3d, step] if isinstance(step, data.HWC2CHW) else [step]
    return data.Compose([*whole, np.atleast_3d])


def for_pixels(steps: data.Compose) -> data.Compose:
    """The steps from RGB pixels to one input, which has no batch axis yet."""
    first, *rest = flattened(for_files(steps))
    return data.Compose([data.ToPIL(), *rest] if first == data.Decode(to_pil=True) else rest)


def gives_rgb(steps: data.Compose | None) -> bool:
    """Whether the steps are known to give channels in RGB order."""
    if steps is None:
        return False
    return sum(isinstance(step, data.RgbToBgr) for step in flattened(steps)) % 2 == 0


def fixed_shape(steps: data.Compose) -> Shape | None:
    """The shape of a batch of one, if it is the same whatever the image's size."""
    prepare = for_pixels(steps)
    wide, tall = (np.shape(prepare(np.zeros((*size, 3), np.uint8))) for size in ((4, 8), (8, 4)))
    return (1, *wide) if wide == tall else None


def refuse_to_guess(image: str) -> NoReturn:
    raise InputError(
        f"{image} is an image, but the model does not say how it wants images prepared, and a "
        "wrong guess gives wrong answers. Give at least --channels and --scale. For example:\n"
        "  from Caffe:       --resize 256 --crop 224 --channels bgr --scale 1 --mean 104,117,123\n"
        "  from torchvision: --resize 256 --crop 224 --antialias --channels rgb --scale 1/255 "
        "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225\n"
        "`netbrew export` stores these flags in the model."
    )


def split(steps: data.Compose | None) -> tuple[list[Operation], list[Operation]]:
    """The steps that must stay outside the net, and the arithmetic that can go into it."""
    shaping: list[Operation] = []
    arithmetic: list[Operation] = []
    for step in flattened(steps) if steps else ():
        if not isinstance(step, _SHAPING):
            arithmetic.append(step)
        elif isinstance(step, data.ToNumpy) and arithmetic:
            continue
        elif all(_commute(earlier, step) for earlier in arithmetic):
            # RgbToBgr would have turned a Pillow image into an array, which is resized differently.
            shaping += [data.ToNumpy(), step] if arithmetic else [step]
        else:
            raise InputError(
                f"cannot bake {_call_of(arithmetic[-1])}, because {_call_of(step)} comes after "
                "it; put the steps that resize and crop first"
            )
    if not arithmetic:
        raise InputError("the model has no preprocessing to bake: no order, scale, mean or layout")
    return shaping or [data.ToNumpy()], arithmetic


def folded(arithmetic: Sequence[Operation]) -> PixelArithmetic:
    """Combine the arithmetic steps into one channel order, scale, shift and layout."""
    total = PixelArithmetic()
    for step in arithmetic:
        match step:
            case data.RgbToBgr(is_hwc) if is_hwc is not total.channels_first:
                total = total.with_channels_reversed()
            case data.Rescale(scale, shift):
                total = total.then(scale, shift)
            case data.Normalize(mean, std, is_hwc) if (
                len(mean) == 1 or is_hwc != total.channels_first
            ):
                total = total.then(np.reciprocal(std), -np.divide(mean, std))
            case data.HWC2CHW() if not total.channels_first:
                total = dataclasses.replace(total, channels_first=True)
            case data.ToTensor("float32") if not total.channels_first:
                total = dataclasses.replace(total.then(1 / 255, 0), channels_first=True)
            case data.TypeCast("float32"):
                pass
            case _:
                layout = "first" if total.channels_first else "last"
                raise InputError(
                    f"cannot bake {_call_of(step)}: at that step the image is float32 with its "
                    f"channels {layout}"
                )
    return total


def _commute(arithmetic: Operation, shaping: Operation) -> bool:
    moves_pixels = isinstance(shaping, data.Resize | data.CenterCrop)
    return moves_pixels and isinstance(arithmetic, data.RgbToBgr)


def _as_entry(step: Any) -> dict[str, Any]:
    if step is np.array or step is np.asarray:
        step = data.ToNumpy()
    if type(step) not in _STORABLE.values():
        name = getattr(step, "__name__", type(step).__name__)
        raise InputError(
            f"{name} cannot be stored in a model, which holds no code and nothing random; "
            f"these can: {listing(_STORABLE, len(_STORABLE))}"
        )
    return {"name": type(step).__name__, "arguments": dataclasses.asdict(step)}


def _from_entry(entry: dict[str, Any]) -> Operation:
    if entry["name"] not in _STORABLE:
        raise ValueError(f"{entry['name']!r} is not a transform that this netbrew knows")
    step: Operation = _STORABLE[entry["name"]](**entry["arguments"])
    return step


def _call_of(step: Any) -> str:
    arguments = [
        f"{field.name}={_shown(value)}"
        for field in dataclasses.fields(step)
        if (value := getattr(step, field.name)) != field.default
    ]
    return f"{type(step).__name__}({', '.join(arguments)})"


def _shown(value: object) -> str:
    return f"Inter.{value.name}" if isinstance(value, data.Inter) else repr(value)
