"""A net's inputs: the declared ones, and the tops of data layers, whose files are never opened."""

from collections.abc import Sequence

from exporter.caffe.builder import Blob, require
from exporter.caffe.caffe_pb2 import DummyDataParameter, LayerParameter, NetParameter
from exporter.caffe.prototxt import Prototxt
from exporter.caffe.weights import Caffemodel
from interpreter.shapes import phantom
from netdef.errors import FormatError

DATA_LAYERS = (
    *("Input", "Data", "ImageData", "HDF5Data", "MemoryData", "WindowData", "DummyData"),
    *("AnnotatedData", "VideoData", "DenseImageData", "ImageSegData"),
)


def declared_inputs(prototxt: Prototxt) -> dict[str, Blob]:
    net = prototxt.net
    shapes = [net.input_dim[start : start + 4] for start in range(0, len(net.input_dim), 4)]
    try:
        require(len(net.input_dim) % 4 == 0, "each input should have four input_dim")
        return _named(net.input, shapes or [shape.dim for shape in net.input_shape])
    except ValueError as error:
        raise FormatError(f"{prototxt.origin}: {error}") from None


def inputs_of(
    kind: str, layer: LayerParameter, net: NetParameter, caffemodel: Caffemodel | None
) -> dict[str, Blob]:
    if kind == "Input":
        return _named(layer.top, [shape.dim for shape in layer.input_param.shape])
    if kind == "DummyData":
        return _named(layer.top, dummy_shapes(layer.dummy_data_param))
    memory, images = layer.memory_data_param, layer.image_data_param
    crop = layer.transform_param.crop_size or layer.data_param.crop_size
    height = crop or memory.height or images.new_height
    width = crop or memory.width or images.new_width
    shape = 1, memory.channels or _channels(layer, net, caffemodel), height, width
    return _named(layer.top, [shape, *[()] * (len(layer.top) - 1)])


def dummy_shapes(p: DummyDataParameter) -> list[Sequence[int]]:
    old = zip(p.num, p.channels, p.height, p.width, strict=False)
    return [shape.dim for shape in p.shape] or list(old)


def _channels(data: LayerParameter, net: NetParameter, caffemodel: Caffemodel | None) -> int:
    """The input channels that the first convolution was trained on, or 0 if unknown."""
    first = next((layer for layer in net.layer if layer.HasField("convolution_param")), data)
    if not caffemodel or first.bottom[:1] != data.top[:1] or first.name not in caffemodel.layers:
        return 0
    filters = caffemodel.layers[first.name][0][0]
    return filters.shape[1] * first.convolution_param.group if filters.ndim == 4 else 0


def _named(names: Sequence[str], shapes: Sequence[Sequence[int]]) -> dict[str, Blob]:
    """Input blobs by name. A single shape applies to all, and no shape means 4-D of any size."""
    shapes = [*(shapes or [()])] * (len(names) if len(shapes) < 2 else 1)
    require(len(shapes) == len(names), f"there are {len(shapes)} shapes for {len(names)} inputs")
    require(all(len(shape) <= 32 for shape in shapes), "a blob has 32 axes at most")
    return {
        name: Blob(len(shape) or 4, phantom(shape) if min(shape, default=0) > 0 else None, name)
        for name, shape in zip(names, shapes, strict=True)
    }
