"""What a user may have stored: one of each object that the public API gives or takes, and how to read it.

Run in a release's environment, this file records them: `python samples.py COMMIT.zip`. It uses only the public API.
Steps, the regions of `annotate` and widgets have never pickled.
"""

import contextlib
import io
import json
import os
import pickle
import sys
import tempfile
import wave
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from PIL import Image

import opscope

FORMATS = ("opsn", "onnx", "tflite", "mnn", "armnn", "nb")
FEEDS = {"x": np.linspace(-1, 1, 48, dtype=np.float32).reshape(1, 3, 4, 4)}
BOXES, SCORES = [[0, 0, 4, 4], [1, 0, 5, 4], [9, 9, 12, 12]], [0.9, 0.8, 0.7]

FUNCTIONS = "annotate compare diff explain_nms load nms nms_keep pin read_boxes read_input save serialize to_python"

NESTED = """
<ir_version: 10, opset_import: ["": 21, "own": 1], producer_name: "a converter", doc_string: "kept as it is">
nested (float[n, 3, h, 4] x) => (y) {
    yes = Constant <value = bool {1}> ()
    twice = Concat <axis = 2> (x, x)
    leaky = own.Leaky <slope = 0.25> (twice)
    y = If (yes) <then_branch = a () => (b) { b = Neg (leaky) }, else_branch = c () => (d) { d = Abs (leaky) }>
}
<domain: "own", opset_import: ["": 21]>
Leaky <slope> (p) => (q) { q = LeakyRelu <alpha: float = @slope> (p) }
"""


def small_net(factor=1):
    net = opscope.Net("small")
    weight = np.linspace(-1, 1, 54, dtype=np.float32).reshape(2, 3, 3, 3) * np.float32(factor)
    y = net.add("Conv", net.input("x", (1, 3, 4, 4), "float32"), weight, pads=[1] * 4, name="stem")
    net.output(net.add("Reshape", net.add("Relu", y, name="activation"), [1, 32], name="flat"), "y")
    return net


def loaded(format):
    Path(f"net.{format}").write_bytes(opscope.serialize(small_net(), format))
    return opscope.load(f"net.{format}")


def edited(format):
    net = loaded(format)
    net.rename(net.nodes[0].name, "renamed")
    net.set_constants({name: 2 * array for name, array in net.constants.items() if array.size == 54})
    return net


def nested_net():
    return opscope.load(onnx.parser.parse_model(NESTED).SerializeToString())


def quantised_net():
    net = opscope.Net()
    per_channel = opscope.Quantization([0.5, 0.25], [1, 2], 1)
    net.output(
        net.add("Identity", net.input("x", (1, 2), "int8", quantization=per_channel, binding_id=3)), "y", binding_id=4
    )
    return net


def faulty_net():
    model = onnx.parser.parse_model(NESTED)
    kind = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [1])
    model.graph.node.append(onnx.helper.make_node("Unheard", ["y"], ["z"], "strange", domain="own", type=kind))
    return opscope.load(model.SerializeToString())


def mend():
    net = small_net()
    net.set_tensor("x", shape=(2, 3, 4, 4))
    return net.mends()[0]


def report():
    return opscope.compare(small_net(2), FEEDS, small_net(), backend="reference")


def swept():
    samples = [FEEDS, {"x": np.ones(1)}]
    return opscope.sweep(small_net(2), samples, small_net(), backend="reference", progress=False)


def sweep_progress():
    heard = []
    opscope.sweep(small_net(), [FEEDS], small_net(), backend="reference", progress=heard.append)
    return heard[-1]


def session():
    return opscope.Session(small_net(), backend="reference")


def picture():
    return Image.fromarray(np.arange(90, dtype=np.uint8).reshape(5, 6, 3))


def picture_bytes():
    picture().save(data := io.BytesIO(), "png")
    return data.getvalue()


def sound_bytes():
    with wave.open(data := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(np.arange(48, dtype="<i2").tobytes())
    return data.getvalue()


def array_bytes():
    np.save(data := io.BytesIO(), FEEDS["x"])
    return data.getvalue()


def feed(source, shape=(1, 3, 4, 4), **settings):
    net = opscope.Net()
    net.output(net.add("Relu", net.input("x", shape, "float32")), "y")
    return opscope.read_input(source, net, **settings)


def boxes():
    Path("boxes.csv").write_text("x0,y0,x1,y1,score,class\n0,0,4,4,0.5,cat\n1,0,5,4,0.25,dog\n")
    return opscope.read_boxes("boxes.csv")


def arena(baseline="reference"):
    return opscope.Arena("Abs", [(2, 3)], baseline=baseline, backend="reference")


def raised(function, *arguments):
    try:
        function(*arguments)
    except opscope.OpscopeError as error:
        return error
    raise AssertionError("nothing was raised")


def pinned(net):
    return opscope.pin(net, FEEDS, "small.pins.npz", backend="reference")


def moved_pin():
    pinned(small_net())
    return raised(pinned, small_net(2))


def lost_weights():
    net = opscope.Net()
    net.output(net.add("Relu", np.ones(4096, np.float32)), "y")
    opscope.save(net, "split.onnx", external_data=True)
    Path("elsewhere").mkdir()
    return raised(opscope.load, Path("split.onnx").rename("elsewhere/split.onnx"))


def no_boxes():
    Path("prose.txt").write_text("cat\ndog\n")
    return raised(opscope.read_boxes, "prose.txt")


def members(names, /, **inner):
    """Reads these members of a thing, and those in `inner` with a reader of their own."""
    return lambda thing: (
        {name: getattr(thing, name) for name in names.split()}
        | {name: read(getattr(thing, name)) for name, read in inner.items()}
    )


def each(read):
    return lambda things: [read(thing) for thing in things]


def by_name(read):
    return lambda things: {name: read(thing) for name, thing in things.items()}


def maybe(read):
    return lambda thing: None if thing is None else read(thing)


def outputs(net):
    return opscope.Session(net, backend="reference").run(FEEDS)


QUANTIZATION = members("scale zero_point axis")
TENSOR = members("shape binding_id", dtype=str, quantization=maybe(QUANTIZATION))
NODE = members("name op domain inputs outputs", attrs=sorted)
NET = members("name", opsets=dict, constants=dict, problems=list, nodes=each(NODE), tensors=by_name(TENSOR))
INFO = members("name op type flops")
DIFFERENCE = members("max_abs max_rel sqnr cosine steps clipped nans")
RESULT = members("kind changed text")
FINDING = members(
    "node op tensor stretch partner paired_by layout verdict severity hints",
    own=maybe(DIFFERENCE),
    inherited=maybe(DIFFERENCE),
)
REPORT = members(
    "ok suspects stretches unpaired unpaired_other problems notes",
    findings=each(FINDING),
    ranking=each(members("node")),
    results=each(RESULT),
)
SPREAD = members("min max mean std finite")
SWEEP = members(
    "ok compared mismatched changed bad suspects cancelled problems notes",
    nodes=each(members("samples suspect unsure nans clipped worst_sample hints", severity=SPREAD, own_abs=SPREAD)),
    worst=each(members("index name feeds ok severity output_sqnr suspects changes problems")),
    bad_samples=each(members("index name reason")),
)
NODE_TIME = members("name op flops kernel covers kernel_seconds start seconds bytes memory")
FEED = members("array assumptions")
CASE = members("inputs attrs layout", dtype=str)
TRIAL = members("ok outcome message error inputs got right", case=CASE)


def working_net(net):
    return NET(net), outputs(net), outputs(opscope.load(opscope.serialize(net)))


def applied(mend):
    mend.apply()
    return mend.node, mend.description


def explained(explanation):
    return members("kept fates suppressors ious scores")(explanation), [explanation.why(box) for box in range(3)]


def is_itself(result):
    """The first release passed a kernel that was its own baseline, which proves nothing."""
    return result.outcome == "untested" and "this very kernel" in result.message


def working_arena(arena):
    return each(CASE)(arena.cases), [result.ok or is_itself(result) for result in arena.run(timed=False)]


def error(error):
    return [kind.__name__ for kind in type(error).__mro__ if kind.__name__ in dir(opscope)], str(error), error.node


SAMPLES = {
    "net": (small_net, working_net),
    **{f"loaded_{format}": (lambda format=format: loaded(format), working_net) for format in FORMATS},
    **{f"edited_{format}": (lambda format=format: edited(format), working_net) for format in FORMATS},
    "nested_net": (nested_net, working_net),
    "quantised_net": (quantised_net, NET),
    "faulty_net": (faulty_net, NET),
    "nodes": (lambda: nested_net().nodes, each(NODE)),
    "tensors": (lambda: dict(nested_net().tensors), by_name(TENSOR)),
    "mend": (mend, applied),
    "diff": (lambda: opscope.diff(small_net(), edited("onnx")), each(members("kind subject name detail path"))),
    "scope": (lambda: opscope.Scope.from_net(small_net()), lambda scope: (dict(scope), list(scope.to_bytes()))),
    "session": (session, lambda session: session.run(FEEDS)),
    "results": (
        lambda: opscope.Session(quantised_net(), "reference").run({3: [[1, 2]]}),
        lambda results: (dict(results), results[4]),
    ),
    "operator_info": (lambda: next(iter(session().steps(FEEDS))).info, INFO),
    "profile": (lambda: session().profile(FEEDS, runs=3), members("seconds flops peak_memory", nodes=each(NODE_TIME))),
    "report": (report, REPORT),
    "report_of_dumps": (
        lambda: opscope.compare(small_net(2), FEEDS, outputs(small_net()), backend="reference"),
        REPORT,
    ),
    "mending": (lambda: report().mend(), members("mended still_wrong", outputs=dict, results=each(RESULT))),
    "sweep": (swept, SWEEP),
    "sweep_progress": (sweep_progress, members("done total mismatched bad")),
    "pins": (lambda: pinned(small_net()), members("tensors written", path=lambda path: Path(path).name)),
    "nms": (lambda: opscope.explain_nms(BOXES, SCORES, 0.5), explained),
    "soft_nms": (lambda: opscope.explain_nms(BOXES, SCORES, 0.5, soft="linear", classes=[0, 0, 1]), explained),
    "boxes": (boxes, members("boxes scores classes class_names box_format normalized assumptions")),
    "feed_of_picture": (lambda: feed(picture(), fit="letterbox"), FEED),
    "feed_of_picture_file": (lambda: feed(picture_bytes(), values="imagenet"), FEED),
    "feed_of_sound": (lambda: feed(sound_bytes(), (1, 48)), FEED),
    "feed_of_text": (lambda: feed(b"1,2\n3,4\n", (2, 2)), FEED),
    "feed_of_array": (lambda: feed(FEEDS["x"]), FEED),
    "feed_of_array_file": (lambda: feed(array_bytes()), FEED),
    "feed_of_raw_file": (lambda: feed(FEEDS["x"].tobytes()), FEED),
    "damage": (
        lambda: opscope.annotate(opscope.serialize(small_net())[:-40]).damage,
        each(members("offset path cause")),
    ),
    "arena": (arena, working_arena),
    "arena_of_function": (lambda: arena(baseline=np.abs), working_arena),
    "arena_results": (lambda: arena().run(), each(TRIAL)),
    "arena_failures": (lambda: arena(lambda x: -x).run(), each(TRIAL)),
    # As a `functools.partial` or a pipeline holds them.
    "functions": (
        lambda: {name: getattr(opscope, name) for name in FUNCTIONS.split()},
        lambda functions: [name for name, function in functions.items() if function is getattr(opscope, name)],
    ),
    "error_of_format": (lambda: raised(opscope.load, b"no model"), error),
    "error_of_weights": (lost_weights, lambda lost: error(lost)[::2]),
    "error_of_boxes": (no_boxes, error),
    "error_of_shape": (lambda: raised(small_net().add, "MatMul", "x", "y"), error),
    "error_of_op": (lambda: raised(small_net().add, "Unheard", "x"), error),
    "error_of_name": (lambda: raised(small_net().remove, "absent"), error),
    "error_of_feed": (lambda: raised(session().run, {}), error),
    "error_of_stop": (lambda: raised(lambda: session().run(FEEDS, after=lambda *_: False)), error),
    "error_of_pin": (moved_pin, error),
}
"""By name: what makes the object, and what reads its facts."""


def plain(facts):
    """As JSON gives it back."""
    return json.loads(json.dumps(facts, default=lambda value: value.tolist()))


def record_draft(archive):
    os.environ["OPSCOPE_STATE_DIR"] = "state"
    builder = opscope.Builder(small_net())
    builder.net.rename("stem", "unsaved")
    builder.close()
    for path in Path("state/drafts").iterdir():
        archive.write(path, f"drafts/{path.name}")


def record(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
    ):
        for name, (make, read) in SAMPLES.items():
            copy = pickle.loads(data := pickle.dumps(make()))
            archive.writestr(f"{name}.pickle", data)
            archive.writestr(f"{name}.json", json.dumps(plain(read(copy))))
        for format in FORMATS:
            archive.write(f"net.{format}")
        record_draft(archive)


if __name__ == "__main__":
    record(sys.argv[1])
