import pytest

import opscope
from opscope.cli import main
from tests.corpus import shared_path


def path_of(name):
    return shared_path(f"corpus/tflite/{name}/model.tflite")


@pytest.fixture
def speech():
    """RESHAPE, DEPTHWISE_CONV_2D, FULLY_CONNECTED and SOFTMAX."""
    return opscope.load(path_of("micro_speech_int8"))


def table(rows, form):
    def line(kind, ms, calls, name):
        if form == "csv":
            return f"{kind}, 9.5, {ms}, 1.5e-05%, 50%, 0, {calls}, " + name.replace(",", "\t")
        start = f"\t{0:17.3f}" * (form == "old")
        return f"\t{kind:>40}{start}\t    9.500\t{ms:9.3f}\t 12.500%\t 50.000%\t     0.000\t{calls:9}\t{name}"

    head = "node type, first, avg_ms, %, cdf%, mem KB, times called, name" if form == "csv" else "\t[node type]\t[%]"
    rule, body = "=" * 30, [line(*row) for row in rows]
    return [f"{rule} Run Order {rule}", head, *body, "", f"{rule} Top by Computation Time {rule}", head, *body[:2]]


def benchmark(folder, rows, form="text"):
    lines = [
        "INFO: Profiling Info for Benchmark Initialization:",
        *table([("AllocateTensors", 7.0, 1, "AllocateTensors/0")], form),
        "INFO: Operator-wise Profiling Info for Regular Benchmark Runs:",
        *table(rows, form),
    ]
    prefix = "05-31 10:31:13.022 21767 21767 I tflite  : " * (form == "logcat")
    (path := folder / "benchmark.txt").write_text("".join(f"{prefix}{line}\r\n" for line in lines))
    return path


def builtin(net, index, ms):
    return net.nodes[index].op, ms, 1, f"[{net.nodes[index].outputs[0]}]:{index}"


def operator(kind, index, ms, calls=1):
    return kind, ms, calls, f"Delegate/{kind}:{index}"


def milliseconds(profile):
    return [round(node.seconds * 1e3, 6) for node in profile.nodes]


@pytest.mark.parametrize("form", ["text", "old", "csv", "logcat"])
def test_builtin_ops_and_a_delegates_operators_land_on_their_nodes(speech, tmp_path, form):
    inside = [operator("Convolution (NHWC, QC8) IGEMM", 0, 2), operator("Fully Connected (NC, QS8) GEMM", 1, 3)]
    rows = [builtin(speech, 0, 1), *inside, builtin(speech, 3, 0.25)]
    profile = opscope.read_profile(benchmark(tmp_path, rows, form), speech)
    assert milliseconds(profile) == [1, 2, 3, 0.25]
    assert [node.provider for node in profile.nodes] == ["CPU", "XNNPACK", "XNNPACK", "CPU"]
    names = [node.name for node in speech.nodes]
    assert profile.crossings == ((names[0], names[1]), (names[2], names[3]))


def test_a_whole_delegate_covers_what_leads_to_its_outputs(speech, tmp_path):
    whole = "TfLiteGpuDelegateV2", 6, 1, f"[{speech.nodes[2].outputs[0]}]:4"
    profile = opscope.read_profile(benchmark(tmp_path, [builtin(speech, 0, 1), whole, builtin(speech, 3, 2)]), speech)
    assert [node.provider for node in profile.nodes] == ["CPU", "GPU", "GPU", "CPU"]
    assert [node.kernel_seconds for node in profile.nodes] == [0.001, 0.006, 0.006, 0.002]


def test_a_row_that_adds_up_two_partitions_is_unplaced(tmp_path):
    net = opscope.load(path_of("hello_world_int8"))
    rows = [operator("Fully Connected (NC, QS8) GEMM", 0, 2, calls=2), builtin(net, 1, 1)]
    profile = opscope.read_profile(benchmark(tmp_path, rows), net)
    assert milliseconds(profile) == [0, 1, 0]
    assert [node.provider for node in profile.nodes] == ["XNNPACK", "CPU", "XNNPACK"]
    assert profile.unplaced == (("Fully Connected (NC, QS8) GEMM:0", 0.004),)


def test_a_cut_off_table_is_refused(speech, tmp_path):
    path = benchmark(tmp_path, [builtin(speech, index, 1) for index in range(4)])
    text = path.read_text()
    for end in range(text.index("Operator-wise"), text.rindex("Top by"), 23):
        path.write_text(text[:end])
        with pytest.raises(opscope.OpscopeError, match="cut off"):
            opscope.read_profile(path, speech)


def test_another_models_rows_are_refused(speech, tmp_path):
    other = opscope.load(path_of("resnet8_int8"))
    for rows in ([builtin(speech, index, 1) for index in range(4)], [operator("Convolution (NHWC, QC8) IGEMM", 0, 2)]):
        with pytest.raises(opscope.OpscopeError, match="profile of another model"):
            opscope.read_profile(benchmark(tmp_path, rows), other)


def test_the_installed_litert_times_each_convolution():
    profile = opscope.read_profile("litert", opscope.load(path_of("resnet8_float")), runs=2, threads=1)
    convolutions = [node for node in profile.nodes if node.op == "CONV_2D"]
    assert len(convolutions) == 9
    assert all(node.provider == "XNNPACK" and node.seconds > 0 and len(node.covers) == 1 for node in convolutions)


# "Arena allocation head", from print_allocations() of tflite-micro 0.dev20261023182759.
HEADS = {"micro_speech_int8": 5968, "resnet8_int8": 49152, "vww_96_int8": 73728, "hand_recrop_float": 1572864}


@pytest.mark.parametrize("name", HEADS)
def test_the_arena_is_as_large_as_tflite_micros(name, capsys):
    assert main(["profile", str(path_of(name)), "--arena"]) == 0
    assert f"an arena of {HEADS[name]:,} bytes" in capsys.readouterr().out


def test_an_arena_without_the_tensors_that_only_a_run_sizes_is_a_lower_bound(tmp_path, capsys):
    net = opscope.Net()
    net.output(net.add("NonZero", net.add("Relu", net.input("x", (8,), "float32")), outputs=["found"]))
    opscope.save(net, tmp_path / "net.onnx")
    assert main(["profile", str(tmp_path / "net.onnx"), "--arena"]) == 0
    printed = capsys.readouterr().out
    assert f"an arena of {2 * 8 * 4} bytes" in printed
    assert "a lower bound, without 1 tensor of a size that only a run tells, such as 'found'" in printed
