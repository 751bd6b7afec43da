"""A diagram as the bytes of a file: SVG, an image, or Graphviz's text."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

from netbrew.drawing.diagram import Diagram
from netbrew.drawing.layout import FONT_SIZE, LINE_HEIGHT, Box, Layout, Point, lay_out
from netdef.errors import InputError
from netdef.files import PathLike, replacing

_INK, _ARROW = "#202124", "#80868b"
_IMAGE_FORMATS = {"png": "PNG", "jpg": "JPEG", "jpeg": "JPEG", "gif": "GIF", "pdf": "PDF"}
_DOT_FORMATS = ("dot", "gv", "raw")
_MOST_PIXELS, _LONGEST_SIDE = 30_000_000, 60_000  # a larger image is scaled down


def save(diagram: Diagram, path: PathLike, form: str | None = None) -> None:
    """Write a file in the given format, or in the one that its suffix names."""
    contents = render(diagram, form or Path(path).suffix.removeprefix("."))
    with replacing(path) as file:
        file.write(contents)


def render(diagram: Diagram, form: str) -> bytes:
    form = form.lower()
    if form in _DOT_FORMATS:
        return diagram.to_dot().encode()
    if form == "svg":
        return _svg(lay_out(diagram)).encode()
    if form in _IMAGE_FORMATS:
        return _image(lay_out(diagram), _IMAGE_FORMATS[form])
    raise InputError(f"a net is drawn as .svg, .png, .jpg, .gif, .pdf or .dot, not as {form!r}")


@dataclass(frozen=True)
class _Polygon:
    points: list[Point]
    fill: str
    outline: str


@dataclass(frozen=True)
class _Text:
    centre: Point
    text: str
    colour: str


def _polygons(layout: Layout) -> Iterator[_Polygon]:
    for box in layout.boxes:
        style = box.node.attributes
        fill = "white"
        if "filled" in style.get("style", ""):
            fill = style.get("fillcolor", style.get("color", "lightgrey"))
        if not box.node.is_text:
            yield _Polygon(_outline(box), fill, style.get("color", _INK))
    for arrow in layout.arrows:
        if arrow.has_head:
            yield _Polygon(_head(arrow.points), _ARROW, _ARROW)


def _outline(box: Box) -> list[Point]:
    """A rectangle, with its corners cut unless the node is a box."""
    (x, y), width, height = box.centre, box.size[0] / 2, box.size[1] / 2
    cut = 0 if box.node.attributes.get("shape") in ("box", "rect", "rectangle", "square") else 7
    top = [(cut - width, -height), (width - cut, -height)]
    right = [(width, cut - height), (width, height - cut)]
    return [(x + side * dx, y + side * dy) for side in (1, -1) for dx, dy in top + right]


def _head(points: list[Point]) -> list[Point]:
    tip = complex(*points[-1])
    back = complex(*points[-2]) - tip
    corners = (tip + back / abs(back) * offset for offset in (0, 7 + 3j, 7 - 3j))
    return [(corner.real, corner.imag) for corner in corners]


def _texts(layout: Layout) -> Iterator[_Text]:
    for box in layout.boxes:
        (x, y), lines = box.centre, box.node.lines
        for row, line in enumerate(lines):
            centre = x, y + (row - (len(lines) - 1) / 2) * LINE_HEIGHT
            yield _Text(centre, line, box.node.attributes.get("fontcolor", _INK))


def _svg(layout: Layout) -> str:
    def listed(points: list[Point]) -> str:
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)

    width, height = map(math.ceil, layout.size)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="{FONT_SIZE}" '
        'text-anchor="middle">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for arrow in layout.arrows:
        parts.append(f'<polyline points="{listed(arrow.points)}" fill="none" stroke="{_ARROW}"/>')
    for shape in _polygons(layout):
        paint = f'fill="{escape(shape.fill)}" stroke="{escape(shape.outline)}"'
        parts.append(f'<polygon points="{listed(shape.points)}" {paint}/>')
    for text in _texts(layout):
        place = f'x="{text.centre[0]:.1f}" y="{text.centre[1] + FONT_SIZE / 3:.1f}"'
        parts.append(f'<text {place} fill="{escape(text.colour)}">{escape(text.text)}</text>')
    return "\n".join([*parts, "</svg>\n"])


def _image(layout: Layout, form: str) -> bytes:
    from PIL import Image, ImageDraw, ImageFont

    width, height = layout.size
    scale = min(2, math.sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(layout.size))

    def scaled(*points: Point) -> list[Point]:
        return [(x * scale, y * scale) for x, y in points]

    image = Image.new("RGB", (math.ceil(width * scale), math.ceil(height * scale)), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(max(FONT_SIZE * scale, 1))
    for arrow in layout.arrows:
        draw.line(scaled(*arrow.points), _ARROW, math.ceil(scale))
    for shape in _polygons(layout):
        draw.polygon(scaled(*shape.points), shape.fill, shape.outline)
    for text in _texts(layout):
        draw.text(scaled(text.centre)[0], text.text, text.colour, font, anchor="mm")
    image.save(contents := io.BytesIO(), form)
    return contents.getvalue()
