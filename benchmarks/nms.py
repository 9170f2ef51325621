"""Time NMS on one thread beside ONNX Runtime, OpenCV and powerboxes.

python -m benchmarks.nms [--sizes N ...]

OpenCV and powerboxes come with `pip install -e ".[bench]"`. A peer that is absent is named and left out.
"""

import argparse
import importlib.util
import statistics
import time
import tracemalloc

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

import opscope
from benchmarks.scenes import BOXES_TO_AN_OBJECT, clustered

IOU = 0.5
SECONDS_EACH = 1.0


def onnxruntime_nms(boxes, scores):
    feeds = {
        "boxes": boxes[None],
        "scores": scores[None, None],
        "most": np.int64([len(boxes)]),
        "iou": np.float32([IOU]),
    }
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    node = helper.make_node("NonMaxSuppression", list(feeds), ["kept"])
    graph = helper.make_graph([node], "nms", inputs, [helper.make_tensor_value_info("kept", TensorProto.INT64, None)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)[0][:, 2]


def contenders(boxes, scores):
    """Each peer gets its input in the form that it likes, outside the timing."""
    found = {"opscope": lambda: opscope.nms(boxes, scores, IOU), "ONNX Runtime": onnxruntime_nms(boxes, scores)}
    if importlib.util.find_spec("cv2"):
        import cv2

        cv2.setNumThreads(1)
        sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)
        found["OpenCV"] = lambda: cv2.dnn.NMSBoxes(sized, scores, 0, IOU)
    if importlib.util.find_spec("powerboxes"):
        import powerboxes

        wide = scores.astype(np.float64)
        found["powerboxes"] = lambda: powerboxes.nms(boxes, wide, IOU, 0)
        found["powerboxes R-tree"] = lambda: powerboxes.rtree_nms(boxes, wide, IOU, 0)
    return found


def median_seconds(run):
    """Processor time, which other work on the machine disturbs less, and which would show a second thread."""
    seconds = []
    while len(seconds) < 3 or sum(seconds) < SECONDS_EACH:
        start = time.process_time()
        run()
        seconds.append(time.process_time() - start)
    return statistics.median(seconds)


def peak_bytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def compare(count):
    runs = contenders(*clustered(count))
    kept = runs["opscope"]()
    print(
        f"\n{count:,} boxes, {len(kept):,} kept; our peak memory is {peak_bytes(runs['opscope']) // count} bytes a box"
    )
    seconds = {}
    for name, run in runs.items():
        differing = len(np.setxor1d(run(), kept))
        seconds[name] = median_seconds(run)
        print(f"  {name:18} {seconds[name] * 1e3:10.3f} ms" + (f"  ({differing} boxes differ)" if differing else ""))
    ours = seconds.pop("opscope")
    print(f"  the fastest peer takes {min(seconds.values()) / ours:.1f} times as long")


def main():
    parser = argparse.ArgumentParser(description="Time NMS beside ONNX Runtime, OpenCV and powerboxes.")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 10_000, 100_000], help="numbers of boxes")
    sizes = parser.parse_args().sizes
    print(f"NMS at IoU {IOU} on about {BOXES_TO_AN_OBJECT} boxes to an object, one thread, medians")
    for module in ("cv2", "powerboxes"):
        if not importlib.util.find_spec(module):
            print(f'LEFT OUT: {module} is not installed. Run: pip install -e ".[bench]"')
    for count in sizes:
        compare(count)


if __name__ == "__main__":
    main()
