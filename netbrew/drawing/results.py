"""A picture of what a model computed: a detector's findings, or an output that is an image."""

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from interpreter.ops.detection.boxes import ROTATED, UPRIGHT, outlines
from netbrew.labels import best_detections, detection_tables
from netdef.arguments import arguments_of
from netdef.errors import InputError
from netdef.files import PathLike, replacing
from netdef.proto import NetDef
from netdef.tensors import Blob, Tensor, describe

LEAST_SCORE = 0.5


def plot(
    path: PathLike,
    net: NetDef,
    inputs: Mapping[str, Blob],
    outputs: Mapping[str, Blob],
    labels: Sequence[str] = (),
    bgr: bool = True,
) -> str:
    """Save a picture of the results for the batch's first item, and say what it shows.

    `bgr` is whether the model's images hold blue first, as those of Caffe2's own models do.
    """
    form = Image.registered_extensions().get(Path(path).suffix.lower())
    if form not in Image.SAVE:
        raise InputError(f"{path} should end in an image's suffix, such as .png or .jpg")
    picture, caption = _picture(net, inputs, outputs, labels, bgr)
    with replacing(path) as file:
        picture.save(file, form)
    return caption


def _picture(
    net: NetDef,
    inputs: Mapping[str, Blob],
    outputs: Mapping[str, Blob],
    labels: Sequence[str],
    bgr: bool,
) -> tuple[Image.Image, str]:
    photos = [x for x in inputs.values() if _as_pixels(x) is not None]
    tensors = [y for y in outputs.values() if isinstance(y, np.ndarray) and y.dtype.kind in "fiu"]
    found = find_detections(tensors, len(photos[0]), _box_scale(net, inputs)) if photos else None
    tables = [outputs[name] for name in detection_tables(net) if name in outputs]
    if photos and (tables or found is not None):
        picture = _as_image(photos[0], bgr)
        found = _ssd_detections(tables[0], picture.size) if tables else found or []
        shown = [d for d in found if d.score >= LEAST_SCORE]
        _draw(picture, sorted(shown, key=lambda detection: detection.score), labels)
        return picture, f"{len(shown)} of {len(found)} detections (scores of {LEAST_SCORE} and up)"
    for name, output in outputs.items():
        if _as_pixels(output) is not None:
            return _as_image(output, bgr), f"the output {name!r}"
    given = ", ".join(f"{name!r} is {describe(y)}" for name, y in list(outputs.items())[:8])
    raise InputError(f"there is nothing to plot: no output is an image or scored boxes ({given})")


def _as_pixels(x: Blob) -> Tensor | None:
    """The first image of a batch as HWC, if that is what x looks like."""
    if not isinstance(x, np.ndarray) or x.ndim != 4 or not x.size or x.dtype.kind not in "fiub":
        return None
    for pixels in (x[0].transpose(1, 2, 0), x[0]):
        if pixels.shape[2] in (1, 3, 4) and min(pixels.shape[:2]) > 4:
            return np.asarray(pixels)
    return None


def _as_image(x: Tensor, bgr: bool) -> Image.Image:
    """The first image of a batch. Values outside 0 to 255, such as normalised ones, are scaled."""
    pixels = np.nan_to_num(np.asarray(_as_pixels(x), np.float64)[..., :3], posinf=0, neginf=0)
    low, high = pixels.min(), pixels.max()
    if low < 0 or high > 255:
        pixels = (pixels - low) * (255 / (high - low or 1))
    elif high <= 1 and x.dtype != np.uint8:
        pixels *= 255
    colours = np.broadcast_to(pixels[..., ::-1] if bgr else pixels, (*pixels.shape[:2], 3))
    return Image.fromarray(np.rint(colours).astype(np.uint8))


@dataclass(frozen=True)
class Detection:
    box: Tensor
    score: float
    label: int | None
    mask: Tensor | None
    """A grid of probabilities that spans the box."""
    keypoints: Tensor | None
    """A row of x and a row of y."""


def find_detections(tensors: Sequence[Tensor], batch: int, scale: float) -> list[Detection] | None:
    """The first image's detections, recognised by shape; None if the tensors are no detector's."""
    boxes = next((y for y in tensors if y.shape[1:] in ((UPRIGHT,), (ROTATED,))), None)
    if boxes is None:
        return None
    rows = [y for y in tensors if y.shape[:1] == boxes.shape[:1]]
    vectors = sorted((y for y in rows if y.ndim == 1), key=lambda y: not (y % 1).any())
    if not vectors:
        return None
    scores, classes = vectors[0], vectors[1] if len(vectors) > 1 else None
    masks = next((y for y in rows if y.ndim == 4), None)
    keypoints = next((y for y in rows if y.ndim == 3 and y.shape[1] == 4), None)
    splits = [y for y in tensors if batch > 1 and y.shape == (batch,) and y.sum() == len(boxes)]
    if boxes.shape[1] == 5 and np.isin(boxes[:, 0], range(batch)).all():  # proposals: image, box
        boxes = boxes[boxes[:, 0] == 0, 1:]

    found = []
    for i, box in enumerate(boxes[: int(splits[0][0])] if splits else boxes):
        label = None if classes is None else int(classes[i])
        mask = None if masks is None else masks[i, (label or 0) % masks.shape[1]]
        points = None if keypoints is None else keypoints[i, :2] * scale
        scaled = np.concatenate([box[:4] * scale, box[4:]])
        if np.isfinite(scaled).all():
            found.append(Detection(scaled, float(scores[i]), label, mask, points))
    return found


def _ssd_detections(table: Tensor, size: tuple[int, int]) -> list[Detection]:
    """The first image's detections. SSD's boxes are fractions of its width and height."""
    rows = (row for row in best_detections(table) if row[0] == 0 and np.isfinite(row).all())
    return [Detection(row[3:] * (size * 2), float(row[2]), int(row[1]), None, None) for row in rows]


def _box_scale(net: NetDef, inputs: Mapping[str, Blob]) -> float:
    """The factor that maps Detectron's boxes from the original photo to the net's input."""
    for op in reversed(net.op):
        if op.type == "BBoxTransform" and op.input[-1] in inputs:
            on_input = arguments_of(op).get("apply_scale", True)
            return 1.0 if on_input else float(np.ravel(inputs[op.input[-1]])[2])
    return 1.0


def _draw(picture: Image.Image, detections: Sequence[Detection], labels: Sequence[str]) -> None:
    """Masks, then boxes, then captions, so that nothing hides a caption."""
    hues = (index * 0.618 % 1 for index in range(len(detections)))
    colours = [tuple(round(255 * c) for c in colorsys.hsv_to_rgb(hue, 0.7, 1)) for hue in hues]
    for detection, colour in zip(detections, colours, strict=True):
        if detection.mask is not None and len(detection.box) == UPRIGHT:
            picture.paste(colour, mask=_stencil(detection.mask, detection.box, picture.size))
    pen = max(max(picture.size) // 300, 1) + 1
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(6 * pen)
    for detection, colour in zip(detections, colours, strict=True):
        corners = _corners(detection.box)
        draw.line([*corners, corners[0]], colour, pen)
        for x, y in () if detection.keypoints is None else detection.keypoints.T.tolist():
            draw.ellipse((x - pen, y - pen, x + pen, y + pen), colour)
    for detection, colour in zip(detections, colours, strict=True):
        text, (x, y) = _caption(detection, labels), _corners(detection.box)[0]
        place = max(min(x, picture.width - font.getlength(text) - 2 * pen), 0) + pen, max(y, 0)
        left, top, right, bottom = draw.textbbox(place, text, font)
        draw.rectangle((left - pen, top - pen, right + pen, bottom + pen), colour)
        draw.text(place, text, "black", font)


def _corners(box: Tensor) -> list[tuple[float, float]]:
    if len(box) == ROTATED:
        return [(corner.real, corner.imag) for corner in outlines(box[None])[0].tolist()]
    left, top, right, bottom = box.tolist()
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _stencil(mask: Tensor, box: Tensor, size: tuple[int, int]) -> Image.Image:
    """An alpha mask: half opaque where `mask`, stretched over its box, is above 0.5."""
    left, top, right, bottom = box.tolist()
    down, across = len(mask) / max(bottom - top, 1), mask.shape[1] / max(right - left, 1)
    to_mask = across, 0, -left * across, 0, down, -top * down
    likelihood = Image.fromarray(mask.astype(np.float32)).transform(
        size, Image.Transform.AFFINE, to_mask, Image.Resampling.BILINEAR
    )
    return Image.fromarray((np.asarray(likelihood) > 0.5) * np.uint8(128))


def _caption(detection: Detection, labels: Sequence[str]) -> str:
    if detection.label is None:
        return f"{detection.score:.0%}"
    known = 0 <= detection.label < len(labels)
    name = labels[detection.label] if known else f"class {detection.label}"
    return f"{name}: {detection.score:.0%}"
