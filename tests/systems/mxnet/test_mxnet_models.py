"""The reference against real MXNet, on the architectures that checkpoints in the wild have."""

import mxnet as mx
import pytest
from mxnet import sym
from mxnet.gluon.model_zoo import vision
from side_by_side import compare

ANY_SIZE = [(1, 3, 224, 224), (3, 3, 65, 97), (2, 3, 32, 32)]
# The others end in a dense layer or a pooling window of fixed size.
ZOO = {
    "alexnet": [(1, 3, 224, 224), (2, 3, 227, 231)],
    "vgg11": [(1, 3, 64, 64), (2, 3, 71, 90)],
    "vgg16_bn": [(1, 3, 64, 64), (2, 3, 71, 90)],
    "resnet18_v1": ANY_SIZE,
    "resnet50_v1": ANY_SIZE,
    "resnet34_v2": ANY_SIZE,
    "resnet50_v2": ANY_SIZE,
    "densenet121": [(1, 3, 224, 224), (2, 3, 230, 241)],
    "inceptionv3": [(1, 3, 299, 299), (2, 3, 305, 311)],
    "squeezenet1.0": [(1, 3, 224, 224), (2, 3, 227, 240)],
    "squeezenet1.1": [(1, 3, 224, 224), (2, 3, 227, 240)],
    "mobilenet0.5": ANY_SIZE,
    "mobilenetv2_0.75": ANY_SIZE,
}


@pytest.mark.parametrize("name", ZOO)
def test_gluon_vision_zoo(name, tmp_path):
    with mx.name.NameManager():  # weights follow from names, which must not depend on what ran before
        symbol = vision.get_model(name, prefix="net_")(sym.var("data"))
    compare(symbol, tmp_path, *ZOO[name])


def convolve(x, name, filters, kernel, stride=1, groups=1):
    window = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (kernel // 2,) * 2}
    x = sym.Convolution(
        x, name=name, num_filter=filters, num_group=groups, no_bias=True, workspace=256, **window
    )
    return normalise(x, f"{name}_bn")


def normalise(x, name):
    return sym.BatchNorm(x, name=name, fix_gamma=False, eps=2e-5, momentum=0.9)


def relu(x):
    return sym.Activation(x, act_type="relu")


def prelu(x, name):
    return sym.LeakyReLU(x, name=f"{name}_relu", act_type="prelu")


def average(x):
    return sym.Pooling(x, global_pool=True, kernel=(7, 7), pool_type="avg")


def excite_by_dense_layers(x, name, channels):
    gate = relu(sym.FullyConnected(sym.Flatten(average(x)), name=f"{name}_fc1", num_hidden=channels // 16))
    gate = sym.Activation(
        sym.FullyConnected(gate, name=f"{name}_fc2", num_hidden=channels), act_type="sigmoid"
    )
    return sym.broadcast_mul(x, sym.reshape(gate, shape=(-1, channels, 1, 1)))


def excite_by_convolutions(x, name, channels):
    gate = sym.contrib.AdaptiveAvgPooling2D(x, output_size=1)
    gate = relu(sym.Convolution(gate, name=f"{name}_se1", kernel=(1, 1), num_filter=channels // 16))
    gate = sym.Convolution(gate, name=f"{name}_se2", kernel=(1, 1), num_filter=channels)
    return sym.broadcast_mul(x, sym.Activation(gate, act_type="sigmoid"))


@pytest.mark.parametrize("excite", [None, excite_by_dense_layers, excite_by_convolutions])
def test_resnext_with_and_without_squeeze_and_excitation(excite, tmp_path):
    x = relu(convolve(sym.var("data"), "conv0", 64, 7, 2))
    x = sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pool_type="max", pooling_convention="full")
    for number, (channels, stride) in enumerate([(256, 1), (256, 0), (512, 2), (512, 0), (1024, 2)]):
        name = f"unit{number}"
        branch = relu(convolve(x, f"{name}_conv1", channels // 2, 1))
        branch = relu(convolve(branch, f"{name}_conv2", channels // 2, 3, stride or 1, groups=32))
        branch = convolve(branch, f"{name}_conv3", channels, 1)
        if excite:
            branch = excite(branch, name, channels)
        x = relu(branch + (convolve(x, f"{name}_sc", channels, 1, stride) if stride else x))
    logits = sym.FullyConnected(sym.Dropout(sym.Flatten(average(x)), p=0.2), name="fc", num_hidden=100)
    compare(sym.Group([logits, sym.SoftmaxOutput(logits, name="softmax")]), tmp_path, *ANY_SIZE)


def face_pixels():
    return (sym.identity(sym.var("data")) - 0.5) * 0.78125


def face_embedding(x):
    x = sym.BatchNorm(
        sym.FullyConnected(x, name="pre_fc1", num_hidden=128), name="fc1", fix_gamma=True, eps=2e-5
    )
    return sym.Group([x, sym.L2Normalization(x, mode="instance")])


def test_arcface_resnet(tmp_path):
    x = prelu(convolve(face_pixels(), "conv0", 64, 3), "conv0")
    for number, (channels, stride) in enumerate([(64, 2), (64, 1), (128, 2), (128, 1), (256, 2), (512, 2)]):
        name = f"unit{number}"
        branch = prelu(convolve(normalise(x, f"{name}_bn"), f"{name}_conv1", channels, 3), name)
        branch = convolve(branch, f"{name}_conv2", channels, 3, stride)
        x = branch + (convolve(x, f"{name}_sc", channels, 1, stride) if stride > 1 else x)
    symbol = face_embedding(sym.Dropout(normalise(x, "bn1"), p=0.4))
    compare(symbol, tmp_path, (1, 3, 112, 112), (2, 3, 112, 112))


def test_mobile_face_net(tmp_path):
    x = prelu(convolve(face_pixels(), "conv0", 64, 3, 2), "conv0")
    for number, (wide, stride) in enumerate([(128, 2), (128, 1), (256, 2), (256, 1), (512, 2)]):
        name = f"unit{number}"
        branch = prelu(convolve(x, f"{name}_sep", wide, 1), f"{name}_sep")
        branch = prelu(convolve(branch, f"{name}_dw", wide, 3, stride, groups=wide), f"{name}_dw")
        branch = convolve(branch, f"{name}_proj", 64, 1)
        x = branch if stride > 1 else branch + x
    x = sym.Convolution(x, name="global", kernel=(7, 7), num_filter=64, num_group=64, no_bias=True)
    compare(face_embedding(normalise(x, "global_bn")), tmp_path, (1, 3, 112, 112), (3, 3, 112, 112))


def test_retinaface_pyramid(tmp_path):
    fine = relu(convolve(relu(convolve(sym.var("data"), "conv0", 16, 3, 2)), "conv1", 32, 3, 2))
    coarse = relu(convolve(fine, "conv2", 32, 3, 2))
    raised = sym.UpSampling(coarse, scale=2, sample_type="nearest", workspace=512, num_args=1)
    heads = []
    for number, level in enumerate([coarse, fine + sym.Crop(raised, fine)]):
        x = relu(sym.Concat(convolve(level, f"near{number}", 16, 3), convolve(level, f"far{number}", 16, 5)))
        scores = sym.Convolution(x, name=f"score{number}", kernel=(1, 1), num_filter=4)
        scores = sym.SoftmaxActivation(sym.Reshape(scores, shape=(0, 2, -1, 0)), mode="channel")
        heads.append(sym.Reshape(scores, shape=(0, 4, -1, 0)))
        heads.append(sym.Convolution(x, name=f"box{number}", kernel=(1, 1), num_filter=8))
    compare(sym.Group(heads), tmp_path, (1, 3, 128, 160), (2, 3, 99, 75))


def test_landmark_net_with_five_inputs_in_one(tmp_path):
    """As the last stage of MTCNN does, it slices its input into patches and joins their features."""
    features = []
    for number, patch in enumerate(sym.SliceChannel(sym.var("data"), num_outputs=5)):
        x = prelu(sym.Convolution(patch, name=f"conv{number}", kernel=(3, 3), num_filter=28), f"conv{number}")
        features.append(
            sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pool_type="max", pooling_convention="full")
        )
    x = prelu(sym.FullyConnected(sym.Concat(*features), name="fc", num_hidden=50), "fc")
    parts = enumerate(sym.SliceChannel(x, num_outputs=5))
    heads = [sym.FullyConnected(part, name=f"fc{number}", num_hidden=2) for number, part in parts]
    compare(sym.Group(heads), tmp_path, (1, 15, 24, 24), (7, 15, 24, 24))


def test_twin_towers_with_shared_weights(tmp_path):
    weight = sym.var("shared_weight")
    towers = []
    for side in ("left", "right"):
        x = sym.Convolution(sym.var(side), weight, kernel=(3, 3), pad=(1, 1), num_filter=32, no_bias=True)
        towers.append(sym.Flatten(average(relu(normalise(x, f"{side}_bn")))))
    settings = [{"left": (n, 32, size, size), "right": (n, 32, 20, 30)} for n, size in [(1, 28), (2, 9)]]
    compare(sym.Group([towers[0] - towers[1], *towers]), tmp_path, *settings)
