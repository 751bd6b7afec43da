"""Datasets and transforms, with the names and results of MindSpore's."""

from netbrew._naming import place_in as _place_in
from netbrew.data import config
from netbrew.data.colours import (
    HWC2CHW,
    Grayscale,
    Normalize,
    RandomColor,
    Rescale,
    RgbToBgr,
    ToTensor,
)
from netbrew.data.compose import Compose, RandomApply, RandomChoice, RandomOrder
from netbrew.data.config import (
    get_num_parallel_workers,
    get_seed,
    set_num_parallel_workers,
    set_seed,
)
from netbrew.data.dataset import Dataset
from netbrew.data.geometry import (
    CenterCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)
from netbrew.data.pictures import Decode, ToNumpy, ToPIL
from netbrew.data.resampling import Inter
from netbrew.data.sources import GeneratorDataset, ImageFolderDataset, NumpySlicesDataset
from netbrew.data.tfrecord import Shuffle, TFRecordDataset
from netbrew.data.transforms import (
    Concatenate,
    Duplicate,
    Fill,
    Mask,
    OneHot,
    PadEnd,
    Relational,
    Slice,
    TypeCast,
)

__all__ = [
    "HWC2CHW",
    "CenterCrop",
    "Compose",
    "Concatenate",
    "Dataset",
    "Decode",
    "Duplicate",
    "Fill",
    "GeneratorDataset",
    "Grayscale",
    "ImageFolderDataset",
    "Inter",
    "Mask",
    "Normalize",
    "NumpySlicesDataset",
    "OneHot",
    "PadEnd",
    "RandomApply",
    "RandomChoice",
    "RandomColor",
    "RandomHorizontalFlip",
    "RandomOrder",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Relational",
    "Rescale",
    "Resize",
    "RgbToBgr",
    "Shuffle",
    "Slice",
    "TFRecordDataset",
    "ToNumpy",
    "ToPIL",
    "ToTensor",
    "TypeCast",
    "config",
    "get_num_parallel_workers",
    "get_seed",
    "set_num_parallel_workers",
    "set_seed",
]
_place_in(__name__, map(globals().get, __all__))
