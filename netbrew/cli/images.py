"""The flags that say how images are prepared, which `run`, `predict` and `export` share."""

import enum
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import typer

from netbrew import data
from netbrew.data.compose import Operation
from netbrew.inspection import inspect_model
from netbrew.labels import read_labels
from netbrew.model import Model
from netdef.errors import InputError
from predictor.signature import main_outputs

_ORDER = "From here to --layout, the steps run in this order, and replace any stored in the model."


class Channels(str, enum.Enum):
    RGB = "rgb"
    BGR = "bgr"
    BGRA = "bgra"
    GREY = "grey"


class Layout(str, enum.Enum):
    NCHW = "nchw"
    NHWC = "nhwc"


def _flag(name: str, metavar: str | None, help: str, **options: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False, **options)


@dataclass
class ImageFlags:
    resize: Annotated[
        str | None, _flag("--resize", "N|H,W", f"The short side, or both. {_ORDER}")
    ] = None
    antialias: Annotated[
        bool, _flag("--antialias", None, "Resize as Pillow does, and not as OpenCV does.")
    ] = False
    crop: Annotated[str | None, _flag("--crop", "N|H,W", "Keep this much of the middle.")] = None
    channels: Annotated[
        Channels | None,
        _flag("--channels", "rgb|bgr|bgra|grey", "What the model takes.", case_sensitive=False),
    ] = None
    scale: Annotated[
        str | None, _flag("--scale", "X", "Multiply pixels of 0 to 255 by this, like 1 or 1/255.")
    ] = None
    mean: Annotated[
        str | None,
        _flag("--mean", "A,B,C", "Subtract this, in the order of --channels. Or a .binaryproto."),
    ] = None
    std: Annotated[str | None, _flag("--std", "A,B,C", "Divide by this.")] = None
    layout: Annotated[
        Layout | None, _flag("--layout", "nchw|nhwc", "nchw, unless given.", case_sensitive=False)
    ] = None
    labels: Annotated[
        Path | None, _flag("--labels", "FILE", "The names of the classes, one on each line.")
    ] = None

    @property
    def has_steps(self) -> bool:
        return self != ImageFlags(labels=self.labels)

    def apply_to(self, model: Model) -> Model:
        """Store in `model` whatever was given, and return it."""
        if self.labels:
            model.labels = read_labels(self.labels)
        if self.has_steps:
            if model.baked_preprocessing:
                raise InputError("the model's preprocessing is baked in, so flags cannot change it")
            model.preprocessing = list(self._steps())
        return model

    def check_labels(self, model: Model) -> None:
        """Refuse given labels if the model is known to have another number of classes."""
        outputs = inspect_model(model, {}).outputs if self.labels else []
        first = main_outputs(model.predict_net)[:1]
        shape = next((port.shape for port in outputs if port.name in first), None)
        sizes = [size for size in shape[1:] if size != 1] if shape and None not in shape else []
        if len(sizes) == 1 and sizes != [count := len(model.labels or ())]:
            raise InputError(
                f"{self.labels} has {count} labels, but the model has {sizes[0]} classes"
            )

    def _steps(self) -> Iterator[Operation]:
        if self.channels is None or self.scale is None:
            raise InputError(
                "give both --channels (rgb, bgr or grey) and --scale (1 for pixels of 0 to 255, "
                "1/255 for 0 to 1): a wrong guess at either gives wrong answers"
            )
        yield data.Decode(to_pil=self.antialias)
        if self.resize:
            yield data.Resize(_size("--resize", self.resize))
        if self.crop:
            yield data.CenterCrop(_size("--crop", self.crop))
        if self.channels is Channels.GREY:
            yield data.ToNumpy()
            yield data.Grayscale()
        elif self.channels is not Channels.RGB:
            yield data.RgbToBgr(is_hwc=True)
        [scale] = _numbers("--scale", self.scale, 1)
        yield data.Rescale(scale, 0)
        if self.mean or self.std:
            count = 1 if self.channels is Channels.GREY else 3
            std = _numbers("--std", self.std or "1", count)
            if min(std) <= 0:
                raise InputError(f"--std should be above zero, not {self.std}")
            yield data.Normalize(_mean(self.mean or "0", count, scale), std)
        if self.channels is Channels.BGRA:
            yield data.PadEnd([None, None, 4], 255)
        if self.layout is not Layout.NHWC:
            yield data.HWC2CHW()


def with_image_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of ImageFlags in place of the command's keyword `images`."""

    @functools.wraps(command)
    def gathering(**options: Any) -> None:
        flags = ImageFlags(**{field.name: options.pop(field.name) for field in fields(ImageFlags)})
        command(**options, images=flags)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "images"]
    added = inspect.signature(ImageFlags).parameters.values()
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *added)]
    vars(gathering)["__signature__"] = inspect.Signature(parameters)
    gathering.__annotations__ = {p.name: p.annotation for p in parameters}
    return gathering


def _parts(text: str) -> list[str]:
    return text.strip("[]() ").replace(",", " ").split()


def _numbers(flag: str, text: str, count: int) -> list[float]:
    """Parse `count` numbers. A single number is repeated."""
    try:
        numbers = [float(Fraction(part)) for part in _parts(text)]
    except (ValueError, ArithmeticError):
        numbers = []
    if len(numbers) not in (1, count):
        wanted = f"one number or {count} with commas between" if count > 1 else "one number"
        raise InputError(f"{flag} should be {wanted}, like 0.5 or 1/255; got {text!r}")
    return numbers * (count // len(numbers))


def _mean(text: str, count: int, scale: float) -> list[float]:
    """Parse --mean. A Caffe mean image holds unscaled pixels, so it is multiplied by `scale`."""
    if not text.lower().endswith(".binaryproto"):
        return _numbers("--mean", text, count)
    from exporter.caffe.weights import read_mean

    means = read_mean(Path(text))
    if len(means) != count:
        raise InputError(f"{text} has {len(means)} channels, but --channels gives {count}")
    return [mean * scale for mean in means]


def _size(flag: str, text: str) -> int | list[int]:
    sizes = [int(part) if part.isdecimal() else 0 for part in _parts(text.replace("x", ","))]
    if len(sizes) not in (1, 2) or 0 in sizes:
        raise InputError(f"{flag} should be a size like 224, or height,width; got {text!r}")
    return sizes[0] if len(sizes) == 1 else sizes
