"""On a machine with an NVIDIA GPU: run the CUDA tests, then time the backend beside PyTorch and torchvision.

python -m benchmarks.cuda [--no-tests]

It needs no Jupyter, no corpus and no network: ResNet-18 is torchvision's, with seeded weights. All is float32 with
TF32 off. Both sides start from tensors on the GPU and end with the result on the host. Outputs are checked first.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Run by its path, this file would hide NVIDIA's package of the same name.
sys.path[:] = [str(ROOT), *(entry for entry in sys.path if Path(entry).resolve() != ROOT / "benchmarks")]

import numpy as np  # noqa: E402

import opscope  # noqa: E402
from benchmarks.scenes import clustered  # noqa: E402
from opscope_engine.backends import unavailable  # noqa: E402

BOXES, IOU = 10_000, 0.5
WARM_UP, RUNS = 10, 100
SLOWEST = 8


def medians(*contenders):
    """In milliseconds, of runs that take turns. Each contender waits for its own result."""
    times = [[] for _ in contenders]
    for _ in range(WARM_UP + RUNS):
        for contender, own in zip(contenders, times, strict=True):
            start = time.perf_counter()
            contender()
            own.append(time.perf_counter() - start)
    return [1000 * statistics.median(own[WARM_UP:]) for own in times]


def report(what, ours, theirs, peer, target=None):
    ratio = ours / theirs
    verdict = "" if target is None else f"; the target is {target:g}: {'met' if ratio < target else 'MISSED'}"
    print(f"{what}: {ours:.3f} ms, {peer} {theirs:.3f} ms, ratio {ratio:.2f}{verdict}", flush=True)


def as_net(model):
    """A ResNet of torchvision's basic blocks, layer for layer."""
    net = opscope.Net("resnet18")

    def arrays(*tensors):
        return [tensor.detach().cpu().numpy() for tensor in tensors]

    def conv_norm(x, conv, norm):
        x = net.add("Conv", x, *arrays(conv.weight), strides=conv.stride, pads=conv.padding * 2)
        moments = arrays(norm.weight, norm.bias, norm.running_mean, norm.running_var)
        return net.add("BatchNormalization", x, *moments, epsilon=norm.eps)

    x = net.add("Relu", conv_norm(net.input("x", (1, 3, 224, 224), "float32"), model.conv1, model.bn1))
    x = net.add("MaxPool", x, kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1))
    for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
        y = conv_norm(net.add("Relu", conv_norm(x, block.conv1, block.bn1)), block.conv2, block.bn2)
        x = net.add("Relu", net.add("Add", y, x if block.downsample is None else conv_norm(x, *block.downsample)))
    x = net.add("Flatten", net.add("GlobalAveragePool", x))
    net.output(net.add("Gemm", x, *arrays(model.fc.weight, model.fc.bias), transB=1), "y")
    return net


def time_resnet18(torch, torchvision):
    model = torchvision.models.resnet18(weights=None)
    with torch.no_grad():
        # A pass in training mode moves the batch norms' statistics off 0 and 1.
        model(torch.randn(4, 3, 224, 224))
    session, x = opscope.Session(as_net(model), backend="cuda"), torch.randn(1, 3, 224, 224).cuda()
    model = model.eval().cuda()

    def theirs():
        with torch.inference_mode():
            return model(x).cpu().numpy()

    def ours():
        return session.run({"x": x})["y"]

    right, stepped = theirs(), session.run({"x": x}, after=lambda tensors, info: None)["y"]
    np.testing.assert_allclose(stepped, right, rtol=0, atol=1e-4 * max(1, np.abs(right).max()))
    for _ in range(2):
        np.testing.assert_array_equal(ours(), stepped, err_msg="a plain run differs from a stepped one")
    assert not session.fallbacks
    report("ResNet-18, batch 1", *medians(ours, theirs), "eager PyTorch", target=2)
    nodes = sorted(session.profile({"x": x}).nodes, key=lambda node: -node.seconds)
    for node in nodes[:SLOWEST]:
        print(f"    {node.name:<24}{node.kernel:<16}{1e6 * node.seconds:9.1f} µs")


def time_nms(torch, torchvision):
    boxes, scores = clustered(BOXES)
    net = opscope.Net("nms")
    inputs = net.input("boxes", (1, BOXES, 4), "float32"), net.input("scores", (1, 1, BOXES), "float32")
    net.output(net.add("NonMaxSuppression", *inputs, [BOXES], np.float32([IOU])), "kept")
    session, best_first = opscope.Session(net, backend="cuda"), boxes[np.argsort(-scores)][None]
    gpu_boxes, gpu_scores = torch.from_numpy(boxes).cuda(), torch.from_numpy(scores).cuda()
    feeds = {"boxes": gpu_boxes[None], "scores": gpu_scores[None, None]}

    def theirs():
        return torchvision.ops.nms(gpu_boxes, gpu_scores, IOU).cpu().numpy()

    def ours():
        return session.run(feeds)["kept"][:, 2]

    def ours_ranked():
        return opscope.nms_keep(best_first, IOU, BOXES, backend="cuda")

    np.testing.assert_array_equal(ours(), opscope.nms(boxes, scores, IOU), err_msg="the GPU differs from the CPU")
    np.testing.assert_equal(ours_ranked(), opscope.nms_keep(best_first, IOU, BOXES))
    # Its compiler may fuse a product and a sum, so a box right at the threshold can go the other way.
    print(f"NMS keeps {len(ours())} boxes; torchvision differs in {len(np.setxor1d(ours(), theirs()))}")
    with_scores, ranked, peer = medians(ours, ours_ranked, theirs)
    report(f"NonMaxSuppression, {BOXES:,} boxes", with_scores, peer, "torchvision", target=1)
    report(f"nms_keep, {BOXES:,} ranked boxes from the host", ranked, peer, "torchvision")


def peers():
    try:
        import torch
        import torchvision
    except ImportError as error:
        sys.exit(f"The benchmark needs its peers ({error}): pip install torch torchvision")
    if not torch.cuda.is_available():
        sys.exit("This build of PyTorch cannot use the GPU. Install one for this machine's driver.")
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, torchvision {torchvision.__version__}")
    return torch, torchvision


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-tests", action="store_true", help="only time")
    arguments = parser.parse_args()
    if reason := unavailable("cuda"):
        sys.exit(f"Nothing was run: {reason}")
    tests = [sys.executable, "-m", "pytest", "-v", "tests/backends/cuda"]
    status = 0 if arguments.no_tests else subprocess.run(tests, cwd=ROOT).returncode
    libraries = peers()
    time_nms(*libraries)
    time_resnet18(*libraries)
    sys.exit("The tests FAILED; see above." if status else 0)


if __name__ == "__main__":
    main()
