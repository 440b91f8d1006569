"""Classify image files with a pretrained ResNet-18: one cached op, shared by a pool of threads.

    pip install huggingface_hub safetensors pillow
    python examples/serve_resnet.py cat.jpg photos/*.png

The weights are `timm/resnet18.a1_in1k` (Wightman and others, Apache-2.0), fetched from Hugging Face on first use.
That repository has no class names, so ImageNet's come from the configuration of `microsoft/resnet-50`.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import tensorbaton as tb

MODEL = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"


def build_graph():
    """ResNet-18, with each variable named after its key in the checkpoint."""
    graph = tb.Graph()

    def layer(op, x, name, roles, **attributes):
        return graph.add(
            op, x, *(graph.add_input(f"{name}.{role}") for role in roles), name=name, **attributes
        )

    def convolve(x, name, norm_name, filters, kernel, stride):
        window = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (kernel // 2,) * 2}
        x = layer("Convolution", x, name, ["weight"], num_filter=filters, no_bias=True, **window)
        statistics = ["weight", "bias", "running_mean", "running_var"]
        return layer("BatchNorm", x, norm_name, statistics, eps=1e-5, fix_gamma=False)

    x = graph.add("relu", convolve(graph.add_input("data"), "conv1", "bn1", 64, 7, 2))
    x = graph.add("Pooling", x, kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    for stage, filters in enumerate([64, 128, 256, 512], 1):
        for unit in range(2):
            name, stride = f"layer{stage}.{unit}", 2 if stage > 1 and unit == 0 else 1
            branch = graph.add("relu", convolve(x, f"{name}.conv1", f"{name}.bn1", filters, 3, stride))
            branch = convolve(branch, f"{name}.conv2", f"{name}.bn2", filters, 3, 1)
            if stride > 1:
                x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", filters, 1, stride)
            x = graph.add("relu", graph.add("elemwise_add", branch, x))
    x = graph.add("Pooling", x, global_pool=True, pool_type="avg")
    graph.add("softmax", layer("FullyConnected", x, "fc", ["weight", "bias"], num_hidden=1000))
    return graph


def read_configuration(repository):
    return json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())


class Classifier:
    """Any number of threads may call it at once."""

    def __init__(self):
        self.op = tb.CachedOp(
            build_graph(), load_file(hf_hub_download(MODEL, "model.safetensors")), static_alloc=True
        )
        self.training = read_configuration(MODEL)["pretrained_cfg"]
        self.class_names = read_configuration(CLASS_NAMES)["id2label"]

    def __call__(self, path):
        """The likeliest class and its probability."""
        probabilities = self.op(data=self.read_image(path))[0][0]
        best = probabilities.argmax()
        return self.class_names[str(best)].split(",")[0], probabilities[best]

    def read_image(self, path):
        """The centre of the picture, scaled and normalised as in training."""
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I;16"):  # converting would clip 16-bit grey to white
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        side = min(image.size) * self.training["crop_pct"]
        left, top = (image.width - side) / 2, (image.height - side) / 2
        size, centre = self.training["input_size"][1:], (left, top, left + side, top + side)
        pixels = np.asarray(image.convert("RGB").resize(size, Image.Resampling.BICUBIC, centre)) / 255
        pixels = (pixels - self.training["mean"]) / self.training["std"]
        return pixels.transpose(2, 0, 1)[np.newaxis].astype(np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", nargs="+", metavar="IMAGE")
    images = parser.parse_args().images
    classify, status = Classifier(), 0
    with ThreadPoolExecutor() as pool:
        for path, answer in [(path, pool.submit(classify, path)) for path in images]:
            try:
                name, probability = answer.result()
            except (OSError, Image.DecompressionBombError) as error:
                print(f"{path}: {error}", file=sys.stderr)
                status = 1
            else:
                print(f"{path}\t{name}\t{probability:.1%}")
    return status


if __name__ == "__main__":
    sys.exit(main())
