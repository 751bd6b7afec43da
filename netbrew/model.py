"""The public Model: the plain one, plus labels, preprocessing and bundled inputs.

ONNX, Caffe and the transforms are slow to import, so the methods that need them import them.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import netdef.model
import predictor.predictor
from exporter import split
from exporter.baking import bake
from exporter.bundling import bundle_inputs, bundled_count, bundled_samples
from exporter.for_caffe2 import net_for_caffe2
from interpreter.workspace import HasProto
from netbrew.labels import store_labels
from netdef import extras
from netdef.errors import InputError
from netdef.files import PathLike, read_unreplaced
from netdef.formats.caffe import is_caffe
from netdef.formats.folders import is_onnx, onnx_in
from netdef.formats.nets import NetSource
from netdef.formats.pair import write_pair
from netdef.init_net import InitNet
from netdef.proto import NetDef
from netdef.tensors import Blob, Tensor
from predictor.signature import signature_of

if TYPE_CHECKING:
    from exporter.c.photos import Recipe
    from netbrew.data.compose import Compose, Operation


class Model(netdef.model.Model):
    """An init net and a predict net, with any labels, preprocessing and sample inputs."""

    @classmethod
    def load(cls, source: NetSource, second: NetSource | None = None) -> Model:
        """Read a model from its folder, one of its files, or both: Caffe2's, Caffe's or ONNX."""
        given = [source] if second is None else [source, second]
        paths = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
        nets = _translated(paths) if len(paths) == len(given) else None
        return cls(*nets) if nets else super().load(source, second)

    def save(self, folder: PathLike) -> None:
        """Write init_net.pb and predict_net.pb. A failure leaves what was there.

        Operators that Caffe2 lacks are rewritten as Caffe2's own. If one cannot be, this warns.
        """
        if is_onnx(Path(folder)):
            raise InputError(f"{folder} would be a folder of Caffe2's files: use export_onnx")
        write_pair(Path(folder), self.init, net_for_caffe2(self))

    @property
    def labels(self) -> list[str] | None:
        """The name of each class. Assign to store them."""
        return extras.labels(self.predict_net)

    @labels.setter
    def labels(self, labels: Iterable[str] | None) -> None:
        store_labels(self.predict_net, labels)

    @property
    def preprocessing(self) -> Compose | None:
        """The transforms that turn an image into an input. Assign to store them."""
        from netbrew import preprocessing

        return preprocessing.stored(self.predict_net, "preprocessing")

    @preprocessing.setter
    def preprocessing(self, steps: Operation | Sequence[Operation] | None) -> None:
        from netbrew import preprocessing

        preprocessing.store(self.predict_net, steps, "preprocessing")

    @property
    def baked_preprocessing(self) -> Compose | None:
        """The transforms that the net itself applies, after those in `preprocessing`."""
        from netbrew import preprocessing

        return preprocessing.stored(self.predict_net, "baked_preprocessing")

    def bake_preprocessing(self) -> Model:
        """A copy whose net does the arithmetic of `preprocessing`, and takes uint8 [N, H, W, C].

        Its `preprocessing` is the steps that are left: decoding, resizing and cropping.
        """
        from netbrew import preprocessing

        if self.baked_preprocessing:
            raise InputError("the model's preprocessing is baked already")
        shaping, arithmetic = preprocessing.split(self.preprocessing)
        inputs = signature_of(self).positional
        if not inputs:
            raise InputError("the model has no input to bake preprocessing into")
        if bundled_count(self):
            warnings.warn(
                "the baked model takes pixels, so it leaves out the bundled inputs", stacklevel=2
            )
        baked = bundle_inputs(self, [])
        bake(baked, inputs[0], preprocessing.folded(arithmetic))
        baked.preprocessing = shaping
        preprocessing.store(baked.predict_net, arithmetic, "baked_preprocessing")
        return baked

    def _recipe(self) -> Recipe | None:
        """`preprocessing`, for the C exporter."""
        from netbrew.recipe import recipe_of

        return recipe_of(steps) if (steps := self.preprocessing) else None

    def get_all_bundled_inputs(self) -> list[tuple[Tensor, ...]]:
        """The tuples of inputs that `bundle_inputs` stored, inflated."""
        return [sample.inputs for sample in bundled_samples(self)]


class Predictor(predictor.predictor.Predictor):
    """Runs a model on its own weights. Any number of threads may call `run` at once."""

    _loader = Model  # which reads ONNX and Caffe's files too


def export(
    workspace: Mapping[str, Blob],
    net: NetDef | HasProto,
    inputs: Iterable[object] | None = None,
    outputs: Iterable[object] | None = None,
) -> Model:
    """A model of `net`. Every blob that it reads, except `inputs`, is copied as a weight.

    Without `inputs`, they are the blobs that the workspace lacks, or the data of a training net.
    With `outputs`, only the operators that they depend on are kept, in their test mode.
    """
    plain = split.export(workspace, net, inputs, outputs)
    return Model(plain.init, plain.predict_net)


def load_as_far_as(paths: Sequence[Path], blobs: Sequence[str]) -> Model:
    """Load enough of a model to compute `blobs`. Later layers may be unsupported ones."""
    nets = _translated(paths, blobs)
    return Model(*nets) if nets else Model.load(*paths)


def _translated(
    paths: Sequence[Path], outputs: Sequence[str] = ()
) -> tuple[InitNet, NetDef] | None:
    """The translated nets if the files are ONNX's or Caffe's; otherwise None."""
    if len(paths) == 1 and (file := onnx_in(paths[0])):
        from exporter.onnx import read_onnx

        # A model over 2 GB keeps its weights in this file, which an export may be replacing.
        data = file.with_name(f"{file.name}.data")
        return read_unreplaced(data, lambda: read_onnx(file, outputs))
    if any(map(is_caffe, paths)):
        from exporter.caffe.loading import read_caffe

        return read_caffe(*paths, outputs=outputs)
    return None
