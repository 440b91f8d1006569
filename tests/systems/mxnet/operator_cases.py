"""For each operator, a maker of random cases: `maker(draw)` gives the shapes of its data inputs and its attributes."""

import random

import numpy as np

MAKERS = {}


class Draw(random.Random):
    def shape(self, rank=None, least=1, most=7):
        return tuple(self.randint(least, most) for _ in range(rank or self.randint(1, 4)))

    def image(self, channels=None, axes=2, least=5):
        return (self.randint(1, 3), channels or self.randint(1, 6), *self.shape(axes, least, 12))

    def axis(self, shape):
        return self.randrange(-len(shape), len(shape))

    def axes(self, shape, least=1):
        return tuple(sorted(self.sample(range(len(shape)), self.randint(least, len(shape)))))

    def flag(self):
        return self.choice([True, False])

    def some(self, **attributes):
        """Leave attributes out at random, so that their defaults are compared too."""
        return {key: value for key, value in attributes.items() if self.random() < 0.6}

    def with_ones(self, shape):
        return tuple(self.choice([1, length]) for length in shape)


def cases(names):
    def register(maker):
        MAKERS.update(dict.fromkeys(names.split(), maker))
        return maker

    return register


def plain(names, **options):
    """One input of any shape. Each attribute is left out or drawn from its options."""
    cases(names)(lambda d: ([d.shape()], d.some(**{key: d.choice(one) for key, one in options.items()})))


_COMPARISONS = ["equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal"]
_COMPARISONS += ["logical_and", "logical_or", "logical_xor"]
_ARITHMETIC = ["add", "sub", "mul", "div"]
_SCALAR = ["plus", "minus", "mul", "div", "power", "maximum", "minimum", "rminus", "rdiv", "rpower"]

_POSITIVE_ONLY = {"sqrt", "rsqrt", "log", "_power", "broadcast_power", "_power_scalar", "_rpower_scalar"}


def suited(name, x):
    """Random values between -2 and 2, made into an input that tries operator `name`."""
    if name in _POSITIVE_ONLY:
        return abs(x)
    if name in ("where", "logical_not") or any(word in name for word in _COMPARISONS):
        return (x * 2).round() / 2  # with ties and zeros
    if name == "_contrib_box_nms":  # boxes that overlap, equal scores, and few classes
        return (x * 2).round() / 2 + (np.arange(x.shape[-1]) >= x.shape[-1] - 2).astype(x.dtype) * 2
    return x * 4 if name == "Embedding" else x


plain("relu sigmoid tanh softsign _copy BlockGrad make_loss zeros_like ones_like Flatten")
plain("abs negative reciprocal square sqrt rsqrt exp log sign floor ceil sin cos logical_not")
plain("hard_sigmoid", alpha=[1 / 6, 2], beta=[0, 0.3])
plain("Dropout", p=[0, 0.9], mode=["training"])
plain("MakeLoss", grad_scale=[3], normalization=["batch", "valid"])
plain("LinearRegressionOutput MAERegressionOutput LogisticRegressionOutput", grad_scale=[3])
plain("LeakyReLU", act_type=["leaky", "prelu", "elu", "selu", "rrelu"], slope=[0.1, 2, -1], upper_bound=[0.5])
cases("Cast amp_cast")(lambda d: ([d.shape()], {"dtype": d.choice(["float32", "float16", "float16"])}))
cases("amp_multicast")(lambda d: ([d.shape()] * (count := d.randint(1, 3)), {"num_outputs": count}))
cases("clip")(lambda d: ([d.shape()], {"a_min": d.choice([-0.5, 0]), "a_max": d.choice([0.5, 6])}))
cases("add_n")(lambda d: ([d.shape()] * d.randint(1, 5), {}))
cases(" ".join(f"_{name}_scalar" for name in _SCALAR))(
    lambda d: ([d.shape()], {"scalar": d.choice([2, 0.5, 1.25])})
)
cases("_power _maximum _minimum elemwise_" + " elemwise_".join(_ARITHMETIC))(lambda d: ([d.shape()] * 2, {}))
cases(" ".join(f"_{name}" for name in _COMPARISONS))(lambda d: ([d.shape()] * 2, {}))
cases(" ".join(f"_{name}_scalar" for name in _COMPARISONS))(
    lambda d: ([d.shape()], {"scalar": d.choice([0, 0.5, -1, 0.3])})
)


@cases(" ".join(f"broadcast_{name}" for name in [*_ARITHMETIC, "power", "maximum", "minimum", *_COMPARISONS]))
def broadcasting(d):
    shape = d.shape()
    return d.sample([d.with_ones(shape), d.with_ones(shape)[d.randrange(len(shape)) :]], 2), {}


@cases("Activation")
def activation(d):
    return [d.shape()], {"act_type": d.choice(["relu", "sigmoid", "tanh", "softrelu", "softsign"])}


@cases("Convolution")
def convolution(d):
    axes, groups = d.choice([1, 2, 2, 2, 3]), d.choice([1, 1, 2, 5])
    attributes = {"kernel": d.shape(axes, 1, 3), "num_group": groups, "num_filter": groups * d.randint(1, 3)}
    window = {"stride": d.shape(axes, 1, 3), "pad": d.shape(axes, 0, 3), "dilate": d.shape(axes, 1, 2)}
    return [d.image(groups * d.randint(1, 3), axes)], attributes | d.some(**window, no_bias=d.flag())


@cases("Deconvolution")
def deconvolution(d):
    axes, groups = d.choice([1, 2, 2]), d.choice([1, 1, 2, 5])
    image, stride = d.image(groups * d.randint(1, 3), axes), d.shape(axes, 1, 3)
    attributes = {"kernel": d.shape(axes, 1, 4), "num_group": groups, "num_filter": groups * d.randint(1, 3)}
    if d.random() < 0.2:
        sizing = {"target_shape": tuple((n - 1) * step for n, step in zip(image[2:], stride, strict=True))}
    else:
        sizing = d.some(pad=d.shape(axes, 0, 2), adj=tuple(d.randrange(step) for step in stride))
    return [image], attributes | sizing | d.some(dilate=d.shape(axes, 1, 2), no_bias=d.flag()) | {
        "stride": stride
    }


@cases("FullyConnected")
def fully_connected(d):
    return [d.shape(d.randint(2, 4))], {
        "num_hidden": d.randint(1, 9),
        **d.some(no_bias=d.flag(), flatten=d.flag()),
    }


@cases("batch_dot")
def batch_dot(d):
    stack, (rows, inner, columns) = d.shape(d.randint(1, 3), 1, 3), d.shape(3, 1, 4)
    attributes = d.some(transpose_a=d.flag(), transpose_b=d.flag())
    left = (inner, rows) if attributes.get("transpose_a") else (rows, inner)
    right = (columns, inner) if attributes.get("transpose_b") else (inner, columns)
    return [stack + left, stack + right], attributes


@cases("Embedding")
def embedding(d):
    sizes = {"input_dim": d.randint(1, 9), "output_dim": d.randint(1, 5)}
    return [d.shape()], sizes | d.some(dtype="float32", sparse_grad=d.flag())


@cases("_arange")
def arange(d):
    start, step = d.choice([0, -3, 2.5]), d.choice([1, 2, 0.1, -1.5])
    span = {"start": start, "stop": start + step * d.choice([1, 3, 7.5, 40]), "step": step}
    limits = d.choice([span, span, {"start": d.choice([1, 20, 4.5])}])
    return [], limits | d.some(repeat=d.randint(1, 3), infer_range=False, dtype="float32")


@cases("where")
def where(d):
    shape = d.shape()
    return [d.choice([shape, shape[:1]]), shape, shape], {}


@cases("_contrib_box_decode")
def box_decode(d):
    batch, boxes = d.shape(2)
    scales = {f"std{index}": d.choice([0.1, 0.2, 1.5]) for index in range(4)}
    attributes = d.some(**scales, clip=d.choice([-1, 0, 0.1, 1]), format=d.choice(["corner", "center"]))
    return [(batch, boxes, 4), (1, boxes, 4)], attributes


@cases("_contrib_box_nms")
def box_nms(d):
    width = d.choice([5, 6, 6, 7])
    score, *others = d.sample(range(width - 4), width - 4)
    attributes = d.some(
        overlap_thresh=d.choice([0, 0.1, 0.25, 0.7]),
        valid_thresh=d.choice([-5, -0.5, 0.5]),
        topk=d.choice([-1, 0, 1, 9, 100]),
        id_index=d.choice(others or [-1]),
        background_id=d.choice([0, 1]),
        force_suppress=d.flag(),
        in_format=d.choice(["corner", "center"]),
        out_format=d.choice(["corner", "center"]),
    )
    if (width, score) != (6, 1):
        attributes |= {"coord_start": width - 4, "score_index": score}
    return [(*d.shape(2, 1, 3)[d.randint(0, 2) :], d.randint(1, 60), width)], attributes


@cases("BatchNorm")
def batch_norm(d):
    shape = d.shape(d.randint(2, 5))
    return [shape], d.some(eps=0.3, fix_gamma=d.flag(), axis=d.axis(shape), use_global_stats=d.flag())


@cases("_contrib_SyncBatchNorm")
def sync_batch_norm(d):
    return [d.image()], {"key": "shared", **d.some(eps=0.3, fix_gamma=d.flag())}


@cases("InstanceNorm")
def instance_norm(d):
    return [d.image(axes=d.randint(1, 3))], d.some(eps=0.3)


@cases("LayerNorm")
def layer_norm(d):
    return [shape := d.shape(least=3)], d.some(eps=0.3, axis=d.axis(shape))


@cases("L2Normalization")
def l2_normalization(d):
    return [d.shape(d.randint(3, 4))], d.some(eps=0.3, mode=d.choice(["instance", "channel", "spatial"]))


@cases("LRN")
def local_response(d):
    return [d.image()], {"nsize": d.choice([1, 3, 5, 9]), **d.some(alpha=0.7, beta=0.4, knorm=1)}


@cases("Pooling")
def pooling(d):
    axes = d.choice([1, 2, 2, 2, 3])
    kernel = d.shape(axes, 1, 4)
    attributes = d.some(
        pool_type=d.choice(["max", "avg", "avg", "sum"]),
        stride=tuple(d.randint(1, max(1, length - 1)) for length in kernel),
        pad=tuple(d.randint(0, (length - 1) // 2) for length in kernel),
        pooling_convention=d.choice(["valid", "full", "full"]),
        count_include_pad=d.flag(),
        global_pool=d.random() < 0.2,
    )
    return [d.image(axes=axes)], {"kernel": kernel, **attributes}


@cases("_contrib_AdaptiveAvgPooling2D")
def adaptive_average(d):
    return [d.image()], d.some(output_size=d.shape(d.randint(1, 2), 1, 14))


@cases("UpSampling")
def upsampling(d):
    batch, channels, rows, columns = image = d.image(least=1)
    if d.random() < 0.3:
        return [image], {"scale": d.randint(2, 4), "sample_type": "bilinear", "num_filter": channels}
    others = [(batch, channels, 2 * rows, 2 * columns)] * d.randint(0, 2)
    attributes = {"scale": d.choice([2, 4]), "sample_type": "nearest", "num_args": 1 + len(others)}
    return [image, *others], attributes | d.some(multi_input_mode=d.choice(["concat", "sum"]))


@cases("_contrib_BilinearResize2D")
def bilinear_resize(d):
    scales = {"scale_height": d.choice([0.5, 1.5, 2]), "scale_width": d.choice([0.7, 1, 3])}
    attributes = d.choice(
        [
            {"height": d.randint(1, 20), "width": d.randint(1, 20)},
            scales,
            {"mode": "odd_scale", **scales},
            {"mode": d.choice(["to_even_down", "to_even_up", "to_odd_down", "to_odd_up"])},
            {"mode": "like"},
        ]
    )
    like = [d.image()] if attributes.get("mode") == "like" else []
    return [d.image(), *like], attributes | d.some(align_corners=d.flag())


@cases("softmax log_softmax")
def softmax(d):
    return [shape := d.shape(least=2)], d.some(axis=d.axis(shape), temperature=d.choice([0.5, 3]))


@cases("SoftmaxActivation")
def softmax_activation(d):
    return [d.shape(d.randint(2, 4))], d.some(mode=d.choice(["instance", "channel"]))


@cases("SoftmaxOutput")
def softmax_output(d):
    attributes = d.some(multi_output=d.flag(), preserve_shape=d.flag(), use_ignore=d.flag())
    # With neither flag, MXNet's two back ends disagree above two axes: oneDNN takes only the last one.
    rank = d.randint(2, 4) if attributes.get("multi_output") or attributes.get("preserve_shape") else 2
    return [d.shape(rank)], attributes


@cases("sum mean max min")
def reduction(d):
    shape = d.shape()
    return [shape], d.some(
        axis=d.choice([d.axis(shape), d.axes(shape, 0)]), keepdims=d.flag(), exclude=d.flag()
    )


@cases("Concat")
def concat(d):
    shape = d.shape(d.randint(2, 4))
    attributes = d.some(dim=d.axis(shape))
    axis = attributes.get("dim", 1) % len(shape)
    return [(*shape[:axis], length, *shape[axis + 1 :]) for length in d.shape()], attributes


@cases("stack")
def stack(d):
    shape = d.shape()
    return [shape] * d.randint(1, 3), d.some(axis=d.axis((*shape, 1)))


@cases("SliceChannel")
def split(d):
    shape, parts = d.shape(d.randint(2, 4), 1, 3), d.randint(1, 3)
    attributes = {"num_outputs": parts, **d.some(axis=d.axis(shape))}
    squeeze = shape[attributes.get("axis", 1)] == 1 and d.flag()
    return [tuple(parts * length for length in shape)], attributes | {"squeeze_axis": squeeze}


@cases("slice")
def slice_axes(d):
    shape = d.shape(least=5)
    forward = [(None, None, None), (1, -1, 2), (-3, None, 1), (0, 4, None)]
    spans = [d.choice([*forward, (None, None, -1), (4, 0, -2)]) for _ in range(d.randint(1, len(shape)))]
    begin, end, step = zip(*spans, strict=True)
    return [shape], {"begin": begin, "end": end} | ({"step": step} if any(step) else {})


@cases("slice_axis")
def slice_axis(d):
    shape = d.shape(least=5)
    return [shape], {"axis": d.axis(shape), "begin": d.choice([0, 2, -5]), "end": d.choice(["None", 4, -1])}


@cases("slice_like")
def slice_like(d):
    shape = d.shape(least=4)
    return [shape, d.shape(len(shape), 1, 4)], d.some(axes=d.choice([d.axes(shape), (d.axis(shape),)]))


@cases("Crop")
def crop(d):
    image, size = d.image(least=7), d.shape(2, 1, 5)
    attributes = d.some(offset=d.shape(2, 0, 2), center_crop=d.flag())
    return ([image, (*image[:2], *size)], attributes) if d.flag() else ([image], attributes | {"h_w": size})


@cases("Reshape")
def reshape(d):
    codes = [
        (0, -1),
        (-1, 0, 0),
        (0, -2),
        (-3, -2),
        (0, -3, 0),
        (0, -4, 2, -1, -2),
        (-4, -1, 1, -3, 0),
        (2, -1),
    ]
    old = [{"target_shape": (2, 0)}, {"target_shape": (1, 0), "keep_highest": True}]
    attributes = d.choice([*old, *({"shape": one, **d.some(reverse=d.flag())} for one in codes)])
    return [tuple(2 * length for length in d.shape(4, 1, 3))], attributes


@cases("reshape_like")
def reshape_like(d):
    a, b, c = d.shape(3)
    spans = {"lhs_begin": -2, "lhs_end": -1, "rhs_begin": 1, "rhs_end": 3}
    return d.choice([([(a, b, c), (c, a * b)], {}), ([(2, a * b, c), (5, a, b, 3)], spans)])


@cases("transpose")
def transpose(d):
    return [shape := d.shape()], d.some(axes=tuple(d.sample(range(len(shape)), len(shape))))


@cases("SwapAxis")
def swap_axes(d):
    return [shape := d.shape()], d.some(dim1=d.axis(shape), dim2=d.axis(shape))


@cases("expand_dims")
def expand_dims(d):
    return [shape := d.shape()], {"axis": d.axis((*shape, 1))}


@cases("squeeze")
def squeeze(d):
    shape = (1, *d.with_ones(d.shape(2)), 1)
    return [shape], d.some(axis=d.choice([0, -1, (0, 3)]))


@cases("reverse")
def reverse(d):
    return [shape := d.shape()], {"axis": d.axes(shape)}


@cases("depth_to_space")
def depth_to_space(d):
    block = d.randint(1, 3)
    return [d.image(block * block * d.randint(1, 3))], {"block_size": block}


@cases("tile")
def tile(d):
    return [d.shape(most=4)], {"reps": d.shape(most=3)}


@cases("repeat")
def repeat(d):
    return [shape := d.shape()], {"repeats": d.randint(1, 3), **d.some(axis=d.axis(shape))}


@cases("broadcast_to")
def broadcast_to(d):
    shape = d.shape()
    return [d.with_ones(shape)], {"shape": tuple(d.choice([0, length, length]) for length in shape)}


@cases("broadcast_axis")
def broadcast_axis(d):
    shape = d.shape()
    axes = d.axes(shape)
    narrow = tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    return [narrow], {"axis": axes, "size": tuple(shape[axis] for axis in axes)}


@cases("broadcast_like")
def broadcast_like(d):
    shape = d.shape()
    by_axes = [(1, *shape), d.shape(3)], {"lhs_axes": (0,), "rhs_axes": (d.axis(range(3)),)}
    return d.choice([([d.with_ones(shape), shape], {}), by_axes])


@cases("Pad")
def pad(d):
    axes = d.randint(2, 3)
    attributes = {
        "mode": d.choice(["constant", "edge", "reflect"]),
        "pad_width": (0,) * 4 + d.shape(2 * axes, 0, 3),
    }
    return [d.image(axes=axes)], attributes | d.some(constant_value=-1.5)
