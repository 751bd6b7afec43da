"""Every gradient rule in the registry, against finite differences in float64."""

from dataclasses import dataclass

import numpy as np
import pytest

from interpreter.backward import dense_value
from interpreter.gradients import no_gradient, rules
from netbrew import Net, Workspace
from netdef.arguments import make_operator
from netdef.proto import NetDef

STEP = 1e-6


@dataclass
class Case:
    """An input is the shape of random values between `low` and `high`, or a fixed array."""

    inputs: tuple
    arguments: dict
    outputs: int
    checked: tuple
    low: float
    high: float
    fixed: tuple
    """The positions of random inputs that are meant to get no gradient."""
    rewrites: tuple
    """The inputs that are outputs too."""


def case(*inputs, outputs=1, checked=(0,), low=-2.0, high=2.0, fixed=(), rewrites=(), **arguments):
    return Case(inputs, arguments, outputs, checked, low, high, fixed, rewrites)


def ints(*values):
    return np.array(values, np.int32)


def net_of(*lines):
    """Each line is an operator's type, its inputs and its one output."""
    return NetDef(op=[make_operator(k, xs, [y]) for k, *xs, y in map(str.split, lines)])


def cube(inputs, outputs):
    outputs[0].feed(inputs[0].data ** 3)


def cube_gradient(inputs, outputs):
    x, _, dy = inputs
    outputs[0].feed(3 * x.data**2 * dy.data)


def convolutions(*image):
    x, kernel = (2, 4, *image), (2,) * len(image)
    return [
        case(x, (6, 4, *kernel), (6,)),
        case(x, (6, 4, *kernel), (6,), no_gradient_to_input=1, fixed=(0,)),
        case(x, (6, 2, *kernel), group=2, stride=2, pad=1, dilation=2),
        case((2, *image, 4), (3, *kernel, 4), (3,), order="NHWC", stride=2),
    ]


def pools(*image):
    x = (2, 2, *image)
    return [
        case(x, kernel=2, stride=2),
        case(x, kernel=3, stride=2, pad=1, count_include_pad=True),
        case(x, kernel=2, stride=2, pad=1, legacy_pad=3),
        case((2, *image, 2), global_pooling=True, order="NHWC"),
    ]


def weighted(*groups):
    return [case((5, 2), (5,), *groups, grad_on_weights=1), case((5, 2), (5,), *groups, fixed=(1,))]


X, IMAGES, C = (3, 4), (2, 4, 3, 5), (4,)
LENGTHS, ROWS, LABELS = ints(2, 0, 3), ints(1, 4, 1, 0, 2), ints(1, 3, 0)
SORTED = ints(0, 0, 1, 2, 2)
# A HierarchyProto in which the word 1 takes branch 1 of rows 0 and 1, then branch 0 of the rest.
TWO_NODES = bytes.fromhex("1212 0801 1206 080010021801 1206 080210021800")
REGIONS = np.array([[0, 0.5, 0.2, 3.6, 2.1], [1, -3, -1, 2, 9], [0, 1, 1, 2, 2]])
ANCHORS, COUNT = ints([[[2, 0]], [[-1, 1]]]), np.array([3.0])
POSITIVE = {"low": 0.2}
BINARY = [
    case(X, X, **POSITIVE),
    case((3, 1, 2), (4, 1), **POSITIVE),
    case(IMAGES, C, broadcast=1, axis=1, **POSITIVE),
    case(X, (1,), broadcast=1, **POSITIVE),
]
STATE = (1, 3, 2)
RECURRENCE = {
    "step_net": net_of("Mul old x2 mixed", "Add mixed item mixed", "Tanh mixed new"),
    "recurrent_states": ["history"],
    "initial_recurrent_state_ids": [1],
    "link_internal": ["old", "new", "item"],
    "link_external": ["history", "history", "x0"],
    "link_offset": [0, 1, 0],
    "alias_src": ["history", "history"],
    "alias_dst": ["y0", "y1"],
    "alias_offset": [1, -1],
}
AT_AN_END = [case(IMAGES), case(IMAGES, num_reduce_dim=2), case((3, 3), ints(1, 3, 2))]
BY_NAMES = {
    """Abs Alias AliasWithName Atan AveragedLoss Copy CopyCPUToGPU CopyFromCPUInput CopyGPUToCPU Cos
    Cosh Cube Elu EnsureCPUOutput EnsureDense Erf Exp Flatten FlattenToVec HardSigmoid LeakyRelu
    MergeDim Mish NCHW2NHWC NHWC2NCHW Negative Normalize Relu Selu Sigmoid Sin Sinh Softplus
    Softsign Sqr Swish Tanh ThresholdedRelu""": [case(IMAGES)],
    "Cbrt Log Log1p Reciprocal Rsqrt Sqrt": [case(X, **POSITIVE)],
    "Acos Asin Logit Tan": [case(X, low=0.1, high=0.9)],
    "Add Sub Mul Div": BINARY,
    "Pow": [*BINARY, case(X, exponent=3.0), case(X, exponent=0.0)],
    "Sum SumInt Mean Max Min": [case(X), case(X, X, X)],
    "WeightedSum": [case(X, (1,), X, (1,), grad_on_w=1), case(X, (1,), fixed=(1,))],
    "Scale": [case(X, scale=3.0)],
    "Clip": [case(X, min=-1.0, max=0.5)],
    "ReluN": [case(X, n=1.0)],
    "Cast": [case(X, to=13)],
    "Gelu": [case(X), case(X, fast_gelu=True)],
    "PRelu": [case(IMAGES, C), case(IMAGES, (1,)), case(IMAGES, (5,), order="NHWC")],
    "Softmax": [case(IMAGES), case(IMAGES, axis=-1)],
    "Dropout": [case(X, outputs=2, random_seed=1), case(X, is_test=1)],
    "FC": [case(IMAGES, (2, 60), (2,)), case(IMAGES, (2, 3, 5), (2,), axis=2)],
    "FCTransposed": [case(X, (4, 2), (2,))],
    "MatMul": [case(X, (4, 2)), case((2, 2, 3), (2, 4), axis_a=2, trans_a=1, trans_b=1)],
    "BatchMatMul": [
        case((2, 3, 4), (2, 4, 2)),
        case((2, 1, 4, 3), (3, 2, 4), trans_a=1, trans_b=1, broadcast=1),
        case((4,), (2, 4, 3), broadcast=1),
        case((2, 3, 4), (4,), broadcast=1),
    ],
    "Conv1D": convolutions(6),
    "Conv Conv2D": [*convolutions(4, 5), case((1, 1, 9, 9), (1, 1, 1, 1), stride=5, legacy_pad=2)],
    "Conv3D": convolutions(3, 4, 3),
    "ConvTranspose": [
        case(IMAGES, (4, 3, 3, 3), (3,), stride=2, pad=1, adj=1),
        case((2, 3, 5, 4), (4, 2, 2, 3), group=2, order="NHWC"),
    ],
    "MaxPool1D AveragePool1D": pools(5),
    "MaxPool MaxPool2D AveragePool AveragePool2D": pools(4, 5),
    "MaxPool3D AveragePool3D": pools(3, 4, 3),
    "AffineChannel AffineChannelNd AffineNd": [
        case(IMAGES, C, C, is_learnable=1),
        case((2, 4, 2, 3, 2), C, C, fixed=(1, 2)),
    ],
    "NormalizePlanarYUV": [case(IMAGES, C, C, fixed=(1, 2), **POSITIVE)],
    "ElementwiseLinear": [case(X, C, C)],
    "SpatialBN": [
        case(IMAGES, C, C, C, C, outputs=5, fixed=(3, 4), **POSITIVE),
        case((2, 3, 5, 4), C, C, C, C, outputs=5, fixed=(3, 4), order="NHWC", **POSITIVE),
        case(IMAGES, C, C, C, C, is_test=1, fixed=(3, 4), **POSITIVE),
    ],
    "GroupNorm InstanceNorm": [
        case(IMAGES, C, C, group=2),
        case((2, 3, 5, 4), C, C, outputs=3, group=2, order="NHWC"),
    ],
    "LayerNorm": [
        case(IMAGES, outputs=3),
        case(IMAGES, (3, 5), (3, 5), outputs=3, axis=2, elementwise_affine=1),
    ],
    "LRN": [case(IMAGES, size=3, alpha=0.5, beta=0.75, order=o) for o in ("NCHW", "NHWC")],
    "Reshape": [case(X, outputs=2, shape=[2, -1]), case(X, ints(6, 2), outputs=2)],
    "ResizeLike CopyOnDeviceLike": [case(X, (6, 2), fixed=(1,))],
    "PrependDim": [case((4, 3), dim_size=2)],
    "ExpandDims Squeeze": [case((3, 1, 2), dims=[1])],
    "Transpose": [case(IMAGES), case(IMAGES, axes=[2, 0, 3, 1])],
    "Concat DepthConcat": [case(X, (3, 2), outputs=2), case(X, X, outputs=2, axis=1, add_axis=1)],
    "Split DepthSplit": [
        case(X, outputs=2, checked=(0, 1), split=[1, 3]),
        case(X, outputs=3, checked=(1,), axis=0),
    ],
    "Slice": [case(X, starts=[1, 0], ends=[-1, 2]), case(X, ints(0, 1), ints(2, 3))],
    "Tile": [case(X, tiles=3, axis=1)],
    "Expand": [case((3, 1), ints(2, 3, 4))],
    "Where": [case(np.eye(3, 4, dtype=bool), X, X)],
    "ChannelShuffle": [case((2, 6, 2, 2), group=2)],
    "PadImage": [case(IMAGES, pads=[1, 2, 0, 1], mode=m) for m in ("constant", "reflect", "edge")],
    "ResizeNearest": [case(IMAGES, height_scale=2.0, width_scale=0.7)],
    "TopK": [case(X, outputs=2, k=2), case(X, outputs=2, k=5, axis=0)],
    "Gather": [case((5, 2), ROWS), case((2, 5), ROWS, axis=1), case((5,), ROWS, dense_gradient=1)],
    "BatchGather": [case((2, 5, 3), ROWS), case((2, 5), ints([1, 1], [4, 0]), match_outer=1)],
    "ReduceSum ReduceMean ReduceMin ReduceMax ReduceL1 ReduceL2": [
        case(IMAGES),
        case(IMAGES, axes=[0, 2], keepdims=0),
    ],
    """ReduceFrontSum ReduceFrontMean ReduceFrontMax
    ReduceBackSum ReduceBackMean ReduceBackMax""": AT_AN_END,
    "Moments": [case(IMAGES, outputs=2, checked=(0, 1), axes=[1], keepdims=0)],
    "SumElements SumSqrElements": [case(X), case(X, average=1)],
    "LpNorm": [case(X), case(X, p=1, average=1)],
    "LengthsSum LengthsMean LengthsMax": [case((5, 2), LENGTHS)],
    """SortedSegmentSum SortedSegmentMean SortedSegmentRangeSum SortedSegmentRangeMean
    SortedSegmentRangeMax SortedSegmentRangeLogSumExp SortedSegmentRangeLogMeanExp""": [
        case((5, 2), SORTED)
    ],
    """SparseSortedSegmentSum SparseSortedSegmentMean
    SparseUnsortedSegmentSum SparseUnsortedSegmentMean""": [case((6, 2), ROWS, SORTED)],
    "LengthsWeightedSum": weighted(LENGTHS),
    "SortedSegmentWeightedSum UnsortedSegmentWeightedSum": weighted(SORTED),
    "SparseSortedSegmentWeightedSum SparseUnsortedSegmentWeightedSum": weighted(ROWS, SORTED),
    "UnsortedSegmentSum UnsortedSegmentMean": [case((5, 2), ROWS)],
    "SparseLengthsSum SparseLengthsMean": [case((6, 2), ROWS, LENGTHS)],
    "SparseLengthsWeightedSum": weighted(ROWS, LENGTHS),
    "DotProduct SquaredL2Distance L1Distance CosineSimilarity": [case(X, X), case(C, C)],
    "LabelCrossEntropy": [case(X, LABELS, **POSITIVE)],
    "CrossEntropy": [case(X, X, fixed=(1,), **POSITIVE)],
    "SoftmaxWithLoss": [
        case(X, LABELS, outputs=2, checked=(1,), scale=3.0),
        case(X, X, (3,), outputs=2, checked=(1,), fixed=(1, 2), label_prob=1, **POSITIVE),
    ],
    "SpatialSoftmaxWithLoss": [
        case((1, 3, 2, 2), ints([[0, -1], [2, 1]]), outputs=2, checked=(1,))
    ],
    "SigmoidCrossEntropyWithLogits": [
        case(X, X, fixed=(1,), **form) for form in ({}, {"log_D_trick": 1}, {"unjoined_lr_loss": 1})
    ],
    "WeightedSigmoidCrossEntropyWithLogits": [case(X, X, X, fixed=(1, 2))],
    "CosineEmbeddingCriterion": [case(C, ints(1, -1, -1, 1))],
    "MarginRankingCriterion": [case(C, C, ints(1, -1, -1, 1))],
    "RoIAlign": [
        case(IMAGES, REGIONS, pooled_h=2, pooled_w=3, spatial_scale=0.5),
        case((2, 3, 5, 4), REGIONS, pooled_h=2, sampling_ratio=2, aligned=1, order="NHWC"),
    ],
    "RoIAlignRotated": [case(IMAGES, np.c_[REGIONS, [30, 0, -80]], pooled_h=2, pooled_w=3)],
    "RoIPool RoIPoolF": [case(IMAGES, REGIONS, outputs=2, pooled_h=2, pooled_w=3)],
    "PSRoIPool": [case((2, 8, 3, 5), REGIONS, outputs=2, group_size=2, output_dim=2)],
    "PoolPointsInterp": [case(IMAGES, REGIONS[:, :3], spatial_scale=0.7)],
    "GroupSpatialSoftmax": [case(IMAGES, num_classes=2)],
    "SpatialNarrowAs": [case(IMAGES, np.zeros((2, 2, 3)))],
    "UpsampleNearest": [case(IMAGES), case(IMAGES, scale=3)],
    "SampleAs": [case(X, LABELS)],
    "SmoothL1Loss": [case(X, X, X, X, fixed=(1, 2, 3), beta=0.5, scale=3.0)],
    "SelectSmoothL1Loss": [
        case(IMAGES, (2, 4), np.array([[1.0, 0, 2, 4], [0, 0, 1, 1]]), COUNT, fixed=(1,), scale=2.0)
    ],
    "SigmoidCrossEntropyLoss": [case(C, ints(1, -1, 0, 1), scale=2.0, normalize=n) for n in (0, 1)],
    "SigmoidFocalLoss": [case((1, 4, 1, 2), ANCHORS, COUNT, num_classes=2, gamma=2.0, scale=3.0)],
    "SoftmaxFocalLoss": [case((1, 6, 1, 2), ANCHORS, COUNT, outputs=2, num_classes=3, gamma=1.5)],
    "Python": [case(X)],
    "DotProductWithPadding": [case((3, 2), X, pad_value=0.5), case(X, (3, 2), replicate=1)],
    "NanCheck": [case(X)],
    "ResizeNearest3D": [case((1, 2, 2, 2, 3), temporal_scale=2.0, width_scale=1.5)],
    "GatherByKey": [case(ROWS, (3, 2), (2, 2))],
    "AddPadding": [case(X), *(case((5, 2), LENGTHS, *[(2,)] * rows) for rows in range(3))],
    "RemovePadding": [case(X), case((5, 2), ints(2, 3))],
    "HSoftmax": [case((2, 3), (4, 3), C, ints(1, 1), outputs=2, hierarchy=TWO_NODES)],
    "RowMul": [case(IMAGES, (2,))],
    "SquareRootDivide": [case(X, LENGTHS)],
    "BatchMoments": [case(IMAGES, outputs=2, checked=(0, 1), order=o) for o in ("NCHW", "NHWC")],
    "ReduceFrontWeightedSum": [
        case(X, (3,), fixed=(1,)),
        case(IMAGES, (8,), num_reduce_dim=2, grad_on_weights=1),
    ],
    "IntegralImage": [case(IMAGES)],
    "LpPool": [case(IMAGES, kernel=2, pad=1, p=3.0), case(IMAGES, global_pooling=1, order="NHWC")],
    "LC LC2D": [
        case(IMAGES, (2, 4, 6, 2, 2, 2), (2, 4, 6), kernel=2, group=2),
        case((2, 3, 3, 2), (2, 2, 3, 2, 2, 2), kernel=2, pad=1, stride=2, order="NHWC"),
    ],
    "LC1D": [case((2, 2, 3), (2, 3, 2, 2), kernel=2)],
    "LC3D": [case((1, 2, 2, 2, 3), (1, 1, 2, 3, 2, 2, 2, 2), kernel=2)],
    "PackRNNSequence": [case((5, 2), LENGTHS)],
    "UnpackRNNSequence": [case((4, 3, 2), LENGTHS)],
    "SplitByLengths": [case((2, 5), LENGTHS, outputs=3, checked=(0, 2))],
    "LengthsTopK": [case((5,), LENGTHS, outputs=2, k=2)],
    "FlexibleTopK": [case(X, ints(1, 4, 2), outputs=2)],
    "CopyRowsToTensor": [case((5, 2), ROWS, (2,))],
    "SparseToDense": [case(ROWS, (5, 2))],
    "SparseToDenseMask": [
        case(ROWS, (5, 2), np.ones(2), *lengths, mask=[2, 1, 7]) for lengths in ([], [LENGTHS])
    ],
    "BatchSparseToDense": [case(LENGTHS, ROWS, (5,), dense_last_dim=6, default_value=1.0)],
    "BatchDenseToSparse": [case(LENGTHS, ints(1, 1, 0, 3, 2), X)],
    "BernoulliJSD": [case(X, X, fixed=(1,), low=0.1, high=0.9)],
    "PairWiseLoss": [case((5, 1), (5, 1), *lengths, fixed=(1,)) for lengths in ([], [LENGTHS])],
    "MergeSingleScalarFeatureTensors": [
        case((3,), LENGTHS > 0, (3,), LABELS > 0, outputs=3, checked=(2,), feature_ids=[4, 2])
    ],
    "MergeSingleListFeatureTensors": [
        case(*(LENGTHS, (5,), LENGTHS > 0) * 2, outputs=4, checked=(3,), feature_ids=[4, 2])
    ],
    "MergeSingleMapFeatureTensors": [
        case(*(LENGTHS, ROWS, (5,), LENGTHS > 0) * 2, outputs=5, checked=(4,), feature_ids=[4, 2])
    ],
    "MergeMultiScalarFeatureTensors": [case(*(LENGTHS, ROWS, (5,)) * 2, outputs=3, checked=(2,))],
    "MergeMultiListFeatureTensors": [
        case(*(LENGTHS, ROWS, ROWS, (8,)) * 2, outputs=4, checked=(3,))
    ],
    "MergeMultiMapFeatureTensors": [
        case(*(LENGTHS, ROWS, ROWS, np.arange(8), (8,)) * 2, outputs=5, checked=(4,))
    ],
    "BooleanMask": [case(X, np.array([True, False, True]))],
    "BatchPermutation": [case(X, ints(2, 0, 2))],
    "RowwiseMax ColwiseMax MakeTwoClass": [case((2, 3, 4))],
    "PackSegments": [case(LENGTHS, (5, 2)), case(LENGTHS, (5, 2), max_length=2)],
    "UnpackSegments": [case(LENGTHS, (3, 4, 2)), case(LENGTHS, (3, 2, 2), max_length=2)],
    "ReversePackedSegs": [case((4, 3, 2), LENGTHS)],
    "SequenceMask": [
        case(X, LENGTHS, mode="sequence", fill_val=1.0),
        case(X, mode="upper", fill_val=1.0),
    ],
    "LengthsTile": [case(X, LENGTHS)],
    "SpaceToBatch BatchToSpace": [case((4, 2, 4, 6), block_size=2, pad=1)],
    "Im2Col": [case(IMAGES, kernel=2, pad=1, stride=2)],
    "Col2Im": [case((2, 16, 2, 4), IMAGES, kernel=2, fixed=(1,))],
    "UpsampleBilinear": [case(IMAGES, height_scale=2.0, width_scale=1.5)],
    "RMSNorm": [case(IMAGES, (3, 5), (3, 5), outputs=2, axis=2)],
    "LSTMUnit": [
        case(STATE, STATE, (1, 3, 8), LENGTHS, ints(1), outputs=2, checked=(0, 1), **more)
        for more in ({"forget_bias": 1.0}, {"drop_states": 1})
    ],
    "GRUUnit": [case(STATE, (1, 3, 6), LENGTHS, ints(1), drop_states=d) for d in (0, 1)],
    "RecurrentNetwork": [
        case((4, 3, 2), first, (2,), outputs=3, checked=(0, 1), **RECURRENCE)
        for first in (STATE, (2,))
    ],
    "If": [
        case(
            np.array(taken),
            X,
            X,
            then_net=net_of("Mul x1 x2 t", "Tanh t y0"),
            else_net=net_of("Sin x1 y0"),
        )
        for taken in (True, False)
    ],
    "While": [
        case(
            np.array([True]),
            (1,),
            (1,),
            low=0.2,
            high=0.5,
            rewrites=("x0", "x1"),
            loop_net=net_of(
                "Sqrt x2 root", "Add x1 root x1", "Sqr x1 y0", "Exp x2 limit", "LT x1 limit x0"
            ),
        )
    ],
}
CASES = {name: cases for names, cases in BY_NAMES.items() for name in names.split()}
TOO_COARSE_FOR_DIFFERENCES = ["FloatToHalf", "HalfToFloat"]
NOT_DERIVATIVES = ["NegateGradient", "LambdaRankNdcg"]


def test_every_rule_has_cases():
    real = {name for name, rule in rules().items() if rule is not no_gradient}
    assert real == {*CASES, *TOO_COARSE_FOR_DIFFERENCES, *NOT_DERIVATIVES}


@pytest.mark.parametrize(
    ("kind", "case"),
    [pytest.param(k, c, id=f"{k}-{i}") for k in CASES for i, c in enumerate(CASES[k])],
)
def test_rule_matches_finite_differences(kind, case):
    rng, ws, net = np.random.default_rng(0), Workspace(), Net("forward")
    values = {
        f"x{i}": rng.uniform(case.low, case.high, given) if isinstance(given, tuple) else given
        for i, given in enumerate(case.inputs)
    }
    add = net.Python(cube, cube_gradient) if kind == "Python" else getattr(net, kind)
    add(list(values), [*(f"y{i}" for i in range(case.outputs)), *case.rewrites], **case.arguments)
    ws.update(values)
    ws.run(net)
    seeds = {f"y{i}": rng.normal(size=ws[f"y{i}"].shape) for i in case.checked}
    ws.update({f"d{name}": seed for name, seed in seeds.items()})

    def loss(**changed):
        ws.update(values | changed)
        ws.run(net)
        return sum((ws[name] * seed).sum() for name, seed in seeds.items())

    both = net.Clone("both")
    gradients = both.AddGradientOperators({name: f"d{name}" for name in seeds})
    ws.update(values)
    ws.run(both)
    random = [i for i, given in enumerate(case.inputs) if isinstance(given, tuple)]
    varied = [f"x{i}" for i in random if i not in case.fixed]
    assert {str(name) for name in gradients} - set(seeds) == set(varied)
    for name in varied:
        x = values[name]
        found = dense_value(gradients[name], ws, x)
        assert (found.shape, found.dtype) == (x.shape, x.dtype)
        for step in STEP * rng.normal(size=(2, *x.shape)):
            measured = (loss(**{name: x + step}) - loss(**{name: x - step})) / (2 * STEP)
            assert (found * step).sum() / STEP == pytest.approx(measured, rel=1e-5, abs=1e-6), name


@pytest.mark.parametrize(
    ("kind", "given", "made"),
    [("FloatToHalf", np.float32, np.float16), ("HalfToFloat", np.float16, np.float32)],
)
def test_a_change_of_precision_changes_the_gradient_back(kind, given, made):
    ws, net = Workspace(), Net("precision")
    gradients = net.AddGradientOperators({getattr(net, kind)("x", "y"): "dy"})
    ws.update(x=np.ones(2, given), dy=np.array([0.5, -3], made))
    ws.run(net)
    assert (ws[gradients["x"]].dtype, ws[gradients["x"]].tolist()) == (given, [0.5, -3])


def test_negate_gradient_turns_a_ranking_loss_around():
    ws, net = Workspace(), Net("adversary")
    loss, _ = net.LambdaRankNdcg([net.NegateGradient("x", "y"), "r", "lengths"], ["loss", "slopes"])
    gradients = net.AddGradientOperators({loss: "dloss"})
    ws.update(x=np.arange(4.0), r=np.array([1.0, 0, 0, 2]), lengths=ints(2, 2), dloss=[1.0, 3.0])
    ws.run(net)
    assert ws["y"].tolist() == [0, 1, 2, 3]
    assert np.sign(ws["slopes"]).tolist() == [-1, 1, 1, -1]
    np.testing.assert_allclose(ws[gradients["x"]], -ws["slopes"] * [1, 1, 3, 3])
