"""The operator table. To add an operator, write its kernel and give it a row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .attributes import (
    REQUIRED,
    Attribute,
    Attrs,
    any_text,
    bounds,
    choice,
    flag,
    integer,
    integers,
    number,
    off,
)
from .kernels import (
    arithmetic,
    boxes,
    convolution,
    indexing,
    normalisation,
    pooling,
    precision,
    resampling,
    reshaping,
    slicing,
)


@dataclass(frozen=True)
class Operator:
    names: str  # separated by spaces; the first is MXNet's own
    kernel: Callable[..., Any]
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    inputs: tuple[str, ...] = ("data",)  # kernels are not given a "label"; "indices" may be integers
    count: Callable[[Attrs], int | None] | None = None  # of inputs, where it varies; None is any number
    settle: Callable[[Attrs], None] | None = None  # checks attributes against each other, and derives more
    outputs: Callable[[Attrs], int] | None = None  # for kernels that return a list
    on_gpu: bool = True

    @property
    def variadic(self) -> bool:
        return "num_args" in self.attributes

    def arity(self, attrs: Attrs) -> int | None:
        return len(self.inputs) if self.count is None else self.count(attrs)


def _num_args(a: Attrs) -> int | None:
    return a.num_args  # type: ignore[no-any-return]


def _with_bias(a: Attrs) -> int:
    return 2 if a.no_bias else 3


_WEIGHTED, _AFFINE, _PAIR = ("data", "weight", "bias"), ("data", "gamma", "beta"), ("lhs", "rhs")
_LABELLED = ("data", "label")
_MANY = {"num_args": integer(None, least=1)}
_FLOAT32 = choice("float32", default=None)
_LOSS = {"grad_scale": number(1), "normalization": choice("null", "batch", "valid", default="null")}
_WINDOW = {
    "stride": integers(least=1),
    "pad": integers(least=0),
    "layout": choice("NCW", "NCHW", "NCDHW", default=None),
    "cudnn_off": flag(),
}
_CONVOLUTION = {
    "kernel": integers(REQUIRED, least=1),
    "num_filter": integer(least=1),
    "num_group": integer(1, least=1),
    "dilate": integers(least=1),
    "no_bias": flag(),
    **_WINDOW,
    "workspace": integer(1024, least=0),
    "cudnn_tune": choice("off", "limited_workspace", "fastest", default=None),
}
_BATCH_NORM = {
    "eps": number(1e-3),
    "fix_gamma": flag(True),
    "axis": integer(1),
    "output_mean_var": off(),
    "momentum": number(0.9),
    "use_global_stats": flag(),
    "cudnn_off": flag(),
    "min_calib_range": number(None),
    "max_calib_range": number(None),
}
_STATISTICS = (*_AFFINE, "moving_mean", "moving_var")
_SOFTMAX = {"axis": integer(-1), "temperature": number(None), "dtype": _FLOAT32, "use_length": off(None)}
_SCALAR = {"scalar": number(), "is_int": flag(True)}
_BOX_FORMATS = ("corner", "center")
_REDUCTION = {"axis": integers(None), "keepdims": flag(), "exclude": flag()}
_DROPOUT_REMEDY = (
    ' ("always" stays random at inference; use graph.with_attributes("Dropout", mode="training"))'
)

# fmt: off
TABLE = (
    Operator("Convolution Convolution_v1", convolution.convolution, _CONVOLUTION,
             _WEIGHTED, _with_bias, convolution.settle_convolution),
    Operator("Deconvolution", convolution.deconvolution,
             {**_CONVOLUTION, "no_bias": flag(True), "adj": integers(least=0), "target_shape": integers(least=0)},
             _WEIGHTED, _with_bias, convolution.settle_deconvolution),
    Operator("FullyConnected", convolution.fully_connected,
             {"num_hidden": integer(least=1), "no_bias": flag(), "flatten": flag(True)}, _WEIGHTED, _with_bias),
    Operator("batch_dot", convolution.batch_dot,
             {"transpose_a": flag(), "transpose_b": flag(), "forward_stype": choice("default", default=None)}, _PAIR),
    Operator("Embedding", indexing.embedding,
             {"input_dim": integer(least=1), "output_dim": integer(least=1), "sparse_grad": flag(),
              "dtype": choice("float32", "float16", "bfloat16", "float64", default="float32")},
             ("indices", "weight"), settle=indexing.settle_embedding),

    Operator("BatchNorm BatchNorm_v1 CuDNNBatchNorm", normalisation.batch_norm, _BATCH_NORM, _STATISTICS),
    Operator("_contrib_SyncBatchNorm", normalisation.batch_norm,
             {**_BATCH_NORM, "ndev": integer(1), "key": any_text()}, _STATISTICS),
    Operator("InstanceNorm", normalisation.instance_norm, {"eps": number(1e-3)}, _AFFINE),
    Operator("LayerNorm", normalisation.layer_norm,
             {"axis": integer(-1), "eps": number(1e-5), "output_mean_var": off()}, _AFFINE),
    Operator("L2Normalization", normalisation.l2_normalization,
             {"eps": number(1e-10), "mode": choice("instance", "channel", "spatial", default="instance")}),
    Operator("LRN", normalisation.local_response,
             {"nsize": integer(least=1), "alpha": number(1e-4), "beta": number(0.75), "knorm": number(2.0)},
             settle=normalisation.settle_local_response),

    Operator("Pooling", pooling.pooling,
             {"kernel": integers(least=0), "pool_type": choice("max", "avg", "sum", default="max"),
              "global_pool": flag(), "pooling_convention": choice("valid", "full", default=None),
              "count_include_pad": flag(None), **_WINDOW, "p_value": integer(None)},
             settle=pooling.settle_pooling),
    Operator("_contrib_AdaptiveAvgPooling2D", pooling.adaptive_average, {"output_size": integers(least=1)},
             settle=pooling.settle_adaptive_average),
    Operator("UpSampling", resampling.upsampling,
             {"scale": integer(least=1), "sample_type": choice("nearest", "bilinear"), **_MANY,
              "multi_input_mode": choice("concat", "sum", default="concat"), "num_filter": integer(0, least=0),
              "workspace": integer(512, least=0)},
             ("data", "weight"), lambda a: 2 if a.sample_type == "bilinear" else _num_args(a)),
    Operator("_contrib_BilinearResize2D", resampling.bilinear_resize,
             {"height": integer(1, least=1), "width": integer(1, least=1),
              "scale_height": number(None), "scale_width": number(None), "align_corners": flag(True),
              "mode": choice("size", "like", "odd_scale", "to_even_down", "to_even_up", "to_odd_down",
                             "to_odd_up", default="size")},
             ("data", "like"), lambda a: 2 if a.mode == "like" else 1, resampling.settle_bilinear_resize),

    Operator("Activation", arithmetic.activation, {"act_type": choice(*arithmetic.ACTIVATIONS)}),
    Operator("LeakyReLU", arithmetic.leaky_relu,
             {"act_type": choice("leaky", "prelu", "elu", "selu", "rrelu", default="leaky"),
              "slope": number(0.25), "lower_bound": number(0.125), "upper_bound": number(0.334)},
             ("data", "gamma"), lambda a: 2 if a.act_type == "prelu" else 1),
    *(Operator(name, arithmetic.ACTIVATIONS[name]) for name in ("relu", "sigmoid", "tanh", "softsign")),
    Operator("hard_sigmoid", arithmetic.hard_sigmoid, {"alpha": number(0.2), "beta": number(0.5)}),
    Operator("clip", arithmetic.clip, {"a_min": number(), "a_max": number()}, settle=arithmetic.settle_clip),
    Operator("softmax", normalisation.softmax, _SOFTMAX),
    Operator("log_softmax", normalisation.log_softmax, _SOFTMAX),
    Operator("SoftmaxActivation", normalisation.softmax_activation,
             {"mode": choice("instance", "channel", default="instance")}),
    Operator("SoftmaxOutput Softmax", normalisation.softmax_output,
             {"multi_output": flag(), "preserve_shape": flag(), **_LOSS, "ignore_label": number(-1),
              "use_ignore": flag(), "out_grad": flag(), "smooth_alpha": number(0)}, _LABELLED),
    Operator("LogisticRegressionOutput", arithmetic.sigmoid, {"grad_scale": number(1)}, _LABELLED),
    *(Operator(name, arithmetic.identity, {"grad_scale": number(1)}, _LABELLED)
      for name in ("LinearRegressionOutput", "MAERegressionOutput")),

    Operator("MakeLoss", arithmetic.identity, {**_LOSS, "valid_thresh": number(0)}),
    Operator("Dropout", arithmetic.identity,
             {"p": number(0.5), "mode": choice("training", default="training", remedy=_DROPOUT_REMEDY),
              "axes": integers(), "cudnn_off": flag(None)}),
    Operator("Cast cast", precision.cast, {"dtype": choice("float32", "float16")}),
    Operator("amp_cast", precision.cast, {"dtype": choice("float32", "float16", "bfloat16")}),
    Operator("amp_multicast", precision.widen, {"num_outputs": integer(least=1), "cast_narrow": off()},
             count=lambda a: a.num_outputs, outputs=lambda a: a.num_outputs),
    *(Operator(names, arithmetic.identity) for names in ("_copy identity", "BlockGrad stop_gradient", "make_loss")),
    Operator("zeros_like", arithmetic.filled_like(0.0)),
    Operator("ones_like", arithmetic.filled_like(1.0)),
    Operator("_arange", indexing.arange,
             {"start": number(), "stop": number(None), "step": number(1), "repeat": integer(1, least=1),
              "infer_range": off(), "ctx": any_text(), "dtype": choice("float32", "float16", default="float32")},
             (), settle=indexing.settle_arange),
    Operator("where", indexing.where, inputs=("condition", "x", "y")),

    Operator("_contrib_box_decode", boxes.decode,
             {**{f"std{index}": number(1) for index in range(4)}, "clip": number(-1),
              "format": choice(*_BOX_FORMATS, default="center")}, ("data", "anchors")),
    Operator("_contrib_box_nms _contrib_box_non_maximum_suppression", boxes.suppression,
             {"overlap_thresh": number(0.5), "valid_thresh": number(0), "topk": integer(-1),
              "coord_start": integer(2, least=0), "score_index": integer(1, least=0), "id_index": integer(-1),
              "background_id": integer(-1), "force_suppress": flag(),
              **dict.fromkeys(("in_format", "out_format"), choice(*_BOX_FORMATS, default="corner"))},
             settle=boxes.settle_suppression, on_gpu=False),

    *(Operator(name, arithmetic.unary(getattr(np, name))) for name in (
        "abs", "negative", "reciprocal", "square", "sqrt", "exp", "log", "sign", "floor", "ceil", "sin", "cos",
        "logical_not")),
    Operator("rsqrt", arithmetic.unary(np.sqrt, np.reciprocal)),
    *(row for ufunc, same_shape, broadcast, scalar in (
        (np.add, "elemwise_add _add _plus _Plus", "broadcast_add broadcast_plus", "_plus_scalar _PlusScalar"),
        (np.subtract, "elemwise_sub _sub _minus _Minus", "broadcast_sub broadcast_minus",
         "_minus_scalar _MinusScalar"),
        (np.multiply, "elemwise_mul _mul _Mul", "broadcast_mul", "_mul_scalar _MulScalar"),
        (np.divide, "elemwise_div _div _Div", "broadcast_div", "_div_scalar _DivScalar"),
        (np.power, "_power _Power", "broadcast_power", "_power_scalar _PowerScalar"),
        (np.maximum, "_maximum _Maximum", "broadcast_maximum", "_maximum_scalar _MaximumScalar"),
        (np.minimum, "_minimum _Minimum", "broadcast_minimum", "_minimum_scalar _MinimumScalar"),
        (np.equal, "_equal _Equal", "broadcast_equal", "_equal_scalar _EqualScalar"),
        (np.not_equal, "_not_equal _Not_Equal", "broadcast_not_equal", "_not_equal_scalar _NotEqualScalar"),
        (np.greater, "_greater _Greater", "broadcast_greater", "_greater_scalar _GreaterScalar"),
        (np.greater_equal, "_greater_equal _Greater_Equal", "broadcast_greater_equal",
         "_greater_equal_scalar _GreaterEqualScalar"),
        (np.less, "_lesser _Lesser", "broadcast_lesser", "_lesser_scalar _LesserScalar"),
        (np.less_equal, "_lesser_equal _Lesser_Equal", "broadcast_lesser_equal",
         "_lesser_equal_scalar _LesserEqualScalar"),
        (np.logical_and, "_logical_and _Logical_And", "broadcast_logical_and", "_logical_and_scalar _LogicalAndScalar"),
        (np.logical_or, "_logical_or _Logical_Or", "broadcast_logical_or", "_logical_or_scalar _LogicalOrScalar"),
        (np.logical_xor, "_logical_xor _Logical_Xor", "broadcast_logical_xor", "_logical_xor_scalar _LogicalXorScalar"),
    ) for row in (
        Operator(same_shape, arithmetic.elementwise(ufunc), inputs=_PAIR),
        Operator(broadcast, arithmetic.broadcasting(ufunc), inputs=_PAIR),
        Operator(scalar, arithmetic.with_scalar(ufunc), _SCALAR),
    )),
    Operator("_rminus_scalar _RMinusScalar", arithmetic.with_scalar(np.subtract, scalar_first=True), _SCALAR),
    Operator("_rdiv_scalar _RDivScalar", arithmetic.with_scalar(np.divide, scalar_first=True), _SCALAR),
    Operator("_rpower_scalar _RPowerScalar", arithmetic.with_scalar(np.power, scalar_first=True), _SCALAR),
    Operator("add_n ElementWiseSum", arithmetic.elementwise(np.add), _MANY, count=_num_args),
    *(Operator(names, arithmetic.reduction(getattr(np, names.split()[0])), _REDUCTION)
      for names in ("sum sum_axis", "mean", "max max_axis", "min min_axis")),

    Operator("Concat concat", slicing.concat, {"dim": integer(1), **_MANY}, count=_num_args),
    Operator("stack", slicing.stack, {"axis": integer(0), **_MANY}, count=_num_args),
    Operator("SliceChannel split", slicing.split,
             {"num_outputs": integer(least=1), "axis": integer(1), "squeeze_axis": flag()},
             settle=slicing.settle_split, outputs=lambda a: a.num_outputs),
    Operator("slice crop", slicing.slice_axes, {"begin": bounds(), "end": bounds(), "step": bounds(())},
             settle=slicing.settle_slice),
    Operator("slice_axis", slicing.slice_axis, {"axis": integer(), "begin": integer(), "end": integer(None)}),
    Operator("slice_like", slicing.slice_like, {"axes": integers()}, ("data", "shape_like")),
    Operator("Crop", slicing.crop,
             {"num_args": integer(least=1), "offset": integers((0, 0), least=0), "h_w": integers((0, 0), least=0),
              "center_crop": flag()}, ("data", "crop_like"), _num_args, slicing.settle_crop),

    Operator("Flatten flatten", reshaping.flatten),
    Operator("Reshape reshape", reshaping.reshape,
             {"shape": integers(least=-4), "reverse": flag(), "target_shape": integers(least=0),
              "keep_highest": flag()}, settle=reshaping.settle_reshape),
    Operator("reshape_like", reshaping.reshape_like,
             {key: integer(None) for key in ("lhs_begin", "lhs_end", "rhs_begin", "rhs_end")}, _PAIR),
    Operator("transpose", reshaping.transpose, {"axes": integers()}),
    Operator("SwapAxis swapaxes", reshaping.swap_axes, {"dim1": integer(0), "dim2": integer(0)}),
    Operator("expand_dims", reshaping.expand_dims, {"axis": integer()}),
    Operator("squeeze", reshaping.squeeze, {"axis": integers(None)}),
    Operator("reverse flip", reshaping.reverse, {"axis": integers(REQUIRED)}),
    Operator("depth_to_space", reshaping.depth_to_space, {"block_size": integer(least=1)}),
    Operator("tile", reshaping.tile, {"reps": integers(REQUIRED, least=1)}),
    Operator("repeat", reshaping.repeat, {"repeats": integer(least=1), "axis": integer(None)}),
    Operator("broadcast_to", reshaping.broadcast_to, {"shape": integers(REQUIRED, least=0)}),
    Operator("broadcast_axis broadcast_axes", reshaping.broadcast_axis,
             {"axis": integers(), "size": integers(least=1)}),
    Operator("broadcast_like", reshaping.broadcast_like,
             {"lhs_axes": integers(None), "rhs_axes": integers(None)}, _PAIR),
    Operator("Pad pad", reshaping.pad,
             {"mode": choice("constant", "edge", "reflect"), "pad_width": integers(REQUIRED, least=0),
              "constant_value": number(0.0)}, settle=reshaping.settle_pad),
)
# fmt: on

OPERATORS = {name: operator for operator in TABLE for name in operator.names.split()}
