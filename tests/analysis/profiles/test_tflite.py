import numpy as np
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


@pytest.mark.parametrize("is_sorted_as_text", [False, True])
def test_a_partition_that_hides_in_earlier_rows_shifts_no_times(tmp_path, is_sorted_as_text):
    net = opscope.Net()
    x = net.input("x", (1, 2, 4, 4), "float32")
    for layers in (3, 3, 3, 15):
        for _ in range(layers):
            x = net.add("Conv", x, np.ones((2, 2, 1, 1), np.float32))
        x = net.add("Sin", x)
    net.output(x)
    net = opscope.load(opscope.serialize(net, "tflite"))
    convolutions = [at for at, node in enumerate(net.nodes) if node.op == "CONV_2D"]
    numbers = dict(zip(convolutions, [*range(3), *range(3), *range(3), *range(15)], strict=True))
    rows = {}
    for at in range(len(net.nodes)):
        if at not in numbers:
            rows[at] = builtin(net, at, 0)
        elif at in convolutions[:3] or numbers[at] >= 3:
            rows[at] = operator("Convolution (NHWC, F32) GEMM", numbers[at], at, calls=4 if numbers[at] < 3 else 1)
    # Before it knew the last turn, TensorFlow's stats calculator sorted by this text.
    order = sorted(rows, key=lambda at: f"{len(rows) - at:20}", reverse=True) if is_sorted_as_text else rows
    profile = opscope.read_profile(benchmark(tmp_path, [rows[at] for at in order]), net)
    assert milliseconds(profile) == [at if numbers.get(at, 0) >= 3 else 0 for at in range(len(net.nodes))]


def test_a_table_that_went_through_a_spreadsheet_is_read_or_refused_for_its_columns(speech, tmp_path):
    inside = [operator("Convolution (NHWC, QC8) IGEMM", 0, 2), operator("Fully Connected (NC, QS8) GEMM", 1, 3)]
    rows = [builtin(speech, 0, 1), *inside, builtin(speech, 3, 4)]
    cells = [["node type", "first", "avg_ms", "%", "cdf%", "mem KB", "times called", "name"]]
    cells += [[f'"{kind}"', "9", str(ms), "25%", "50%", "0", "1", f'"{name}"'] for kind, ms, _, name in rows]

    def read(pattern, separator):
        lines = [pattern.format(separator.join(row)) for row in cells]
        (path := tmp_path / "sheet.csv").write_text("\n".join(["== Run Order ==", *lines, "Top by Computation Time"]))
        return opscope.read_profile(path, speech)

    for pattern, separator in (("{}", "\t"), ("{},,", ","), ("{}, ,", ",")):
        assert milliseconds(read(pattern, separator)) == [1, 2, 3, 4]
    for pattern, separator in (("{},note", ","), ("7,{}", ","), ("{}", ";")):
        with pytest.raises(opscope.OpscopeError, match="other columns than benchmark_model writes"):
            read(pattern, separator)


def test_litert_s_own_steps_are_unplaced(speech, tmp_path):
    own = [
        ("LiteRT::Run[Buffer sync]", 5, 1, "LiteRT::Run[Buffer sync]/0"),
        ("AllocateTensors", 7, 0, "AllocateTensors/0"),
    ]
    profile = opscope.read_profile(benchmark(tmp_path, [*own, *(builtin(speech, at, 1) for at in range(4))]), speech)
    assert (milliseconds(profile), profile.unplaced) == ([1] * 4, (("LiteRT::Run[Buffer sync]", 0.005),))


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
