"""A real runtime, in a process of its own. It is run as a script, and imports nothing of opscope.

Requests come pickled on standard input: first what to open, then one set of feeds at a time. With the argument
`deployed`, each request has a model, the user's settings and feeds, and only the outputs are answered.
"""

import os
import pickle
import platform
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

Tensors = dict[str, Any]
Run = Callable[[Tensors], Tensors]

_QUANTISED_SLOTS: dict[str, list[tuple[int, int]]] = {
    "QLinearConv": [(0, 2), (3, 5)],
    "QLinearMatMul": [(0, 2), (3, 5)],
    "QGemm": [(0, 2), (3, 5)],
    "MatMulInteger": [(0, 2), (1, 3)],
    "MatMulIntegerToFloat": [(0, 4), (1, 5)],
    "QAttention": [(0, 6), (1, 7)],
    "DynamicQuantizeMatMul": [(0, 0), (1, 3)],
    "DynamicQuantizeLSTM": [(0, 0), (1, 9), (2, 11)],
}
"""Those of the input and its zero point, and then of each weight and its zero point."""


def open_onnxruntime(path: str, inputs: list[str], outputs: list[list[str]]) -> Run:
    import onnx
    import onnxruntime

    model = onnx.load(path, load_external_data=False)
    names = [name for node in outputs for name in node if name]
    present = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in present)
    _make_weights_unsigned(model.graph, {}, set())
    onnx.save(model, path)

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def run(feeds: Tensors) -> Tensors:
        results = zip(names, session.run(names, feeds) if names else [], strict=True)
        # Only a sequence that is an output is compared.
        return {name: value for name, value in results if isinstance(value, np.ndarray) or name in present}

    return run


def _make_weights_unsigned(graph: Any, outer: Tensors, outer_unsigned: set[str]) -> None:
    """Without VNNI, its kernels for uint8 × int8 saturate at 16 bits. The same weights as uint8 do not.

    Its option `session.x64quantprecision` does just this, but as a graph optimisation, and those are off.
    """
    from onnx import TensorProto, numpy_helper

    constants = outer | {tensor.name: tensor for tensor in graph.initializer}
    unsigned = outer_unsigned | {name for name, tensor in constants.items() if tensor.data_type == TensorProto.UINT8}
    unsigned |= {each.name for each in graph.input if each.type.tensor_type.elem_type == TensorProto.UINT8}
    signed = {name for name, tensor in constants.items() if tensor.data_type == TensorProto.INT8}
    added = {}
    for node in graph.node:
        if node.op_type == "DynamicQuantizeLinear":
            unsigned.update(filter(None, node.output))
        for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            _make_weights_unsigned(body, constants, unsigned)
        if node.op_type not in _QUANTISED_SLOTS:
            continue
        (fed, *weights), names = _QUANTISED_SLOTS[node.op_type], dict(enumerate(node.input))
        is_uint8 = node.op_type.startswith("Dynamic") or any(names.get(slot) in unsigned for slot in fed)
        slots = [slot for pair in weights for slot in pair]
        if is_uint8 and all(names[slot] in signed for slot in slots if names.get(slot)):
            node.input.extend([""] * (max(slots) + 1 - len(names)))
            for slot in slots:
                codes = numpy_helper.to_array(constants[names[slot]]) if names.get(slot) else np.zeros((), np.int8)
                node.input[slot] = name = f"{names.get(slot, '')}/as uint8 before {graph.node[0].output[0]}"
                added[name] = codes.view(np.uint8) ^ np.uint8(128)
    graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in added.items())


def _invoke(interpreter: Any, inputs: list[str], feeds: Tensors) -> None:
    slots = list(zip(inputs, interpreter.get_input_details(), strict=True))
    for name, slot in slots:
        if tuple(slot["shape"]) != feeds[name].shape:
            interpreter.resize_tensor_input(slot["index"], feeds[name].shape)
    interpreter.allocate_tensors()
    for name, slot in slots:
        interpreter.set_tensor(slot["index"], feeds[name])
    interpreter.invoke()


def open_litert(path: str, inputs: list[str], outputs: list[list[str]]) -> Run:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        path, experimental_op_resolver_type=OpResolverType.BUILTIN_REF, experimental_preserve_all_tensors=True
    )
    # Reading the handle of a resource variable crashes LiteRT, and such a handle is no number to compare.
    # Names may be empty or repeated in the file, so tensors are found by their op's position.
    indices = {
        name: int(index)
        for names, op in zip(outputs, interpreter._get_ops_details(), strict=True)
        for name, index in zip(names, op["outputs"], strict=False)
        if name and op["op_name"] not in ("VAR_HANDLE", "HASHTABLE")
    }

    def run(feeds: Tensors) -> Tensors:
        _invoke(interpreter, inputs, feeds)
        return {name: tensor for name, index in indices.items() if (tensor := fetch(index)) is not None}

    def fetch(index: int) -> Any:
        try:
            return interpreter.get_tensor(index)
        except ValueError:
            # An empty tensor has no memory.
            return None

    return run


def open_mnn(path: str, inputs: list[str], outputs: list[list[str]], precision: str = "high") -> Run:
    import MNN

    expr = MNN.expr
    variables = expr.load_as_dict(path)
    names = [name for node in outputs for name in node if name in variables]
    mode = getattr(expr.PrecisionMode, precision.capitalize())
    module = MNN.nn.load_module_from_file(path, inputs, names, precision_mode=mode, thread_num=1)
    dtypes = {expr.float: np.float32, expr.int: np.int32, expr.uint8: np.uint8}

    def variable(name: str, array: Any) -> Any:
        declared = variables[name]
        plain = expr.NCHW if declared.data_format == expr.NC4HW4 else declared.data_format
        data = np.ascontiguousarray(array, dtypes.get(declared.dtype, array.dtype))
        return expr.convert(expr.const(data, list(array.shape), plain, declared.dtype), declared.data_format)

    def array(result: Any) -> Any:
        plain = expr.convert(result, expr.NCHW) if result.data_format == expr.NC4HW4 else result
        values = np.array(plain.read()).reshape(plain.shape) if plain.size else np.zeros(plain.shape, np.float32)
        # On x86 it keeps int8 tensors with 128 added, for the sake of the uint8 instructions.
        is_shifted = values.dtype == np.int8 and platform.machine().lower() in ("x86_64", "amd64")
        return values ^ np.int8(-128) if is_shifted else values

    def run(feeds: Tensors) -> Tensors:
        results = module.forward([variable(name, feeds[name]) for name in inputs])
        if len(results) != len(names):
            raise RuntimeError("it gave no outputs")
        return {name: array(result) for name, result in zip(names, results, strict=True)}

    return run


class OptionError(Exception):
    """It is the user's option that is wrong, and not the model."""


def deploy_onnxruntime(path: str, inputs: list[str], outputs: list[str], settings: dict[str, str]) -> Run:
    import onnxruntime

    options, level = onnxruntime.SessionOptions(), settings.get("level", "all")
    name = "ORT_DISABLE_ALL" if level == "none" else f"ORT_ENABLE_{level.upper()}"
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, name)
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.x64quantprecision", settings.get("x64quantprecision", "0"))
    provider, available = settings.get("provider", "CPUExecutionProvider"), onnxruntime.get_available_providers()
    if provider not in available:
        raise OptionError(f"this onnxruntime has no provider {provider!r}; it has {', '.join(available)}")
    session = onnxruntime.InferenceSession(path, options, providers=[provider], enable_fallback=False)
    if provider not in session.get_providers():
        raise OptionError(f"onnxruntime could not start the provider {provider!r}")

    def run(feeds: Tensors) -> Tensors:
        results = zip(outputs, session.run(outputs, feeds), strict=True)
        return {name: array if isinstance(array, np.ndarray) else None for name, array in results}

    return run


def deploy_litert(path: str, inputs: list[str], outputs: list[str], settings: dict[str, str]) -> Run:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

    delegate = settings.get("delegate", "xnnpack")
    kernels = OpResolverType.AUTO if delegate == "xnnpack" else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    kernels = OpResolverType.BUILTIN_REF if settings.get("kernels") == "reference" else kernels
    try:
        delegates = [] if delegate in ("xnnpack", "none") else [load_delegate(delegate)]
    except (OSError, ValueError, AttributeError) as error:
        raise OptionError(f"delegate must be 'xnnpack', 'none' or a delegate's library: {error}") from None

    def run(feeds: Tensors) -> Tensors:
        # A new one for each run, so that its variables start anew, as ours do.
        interpreter = Interpreter(path, experimental_op_resolver_type=kernels, experimental_delegates=delegates)
        _invoke(interpreter, inputs, feeds)
        # An empty tensor has no memory.
        return {
            name: interpreter.get_tensor(slot["index"])
            if all(slot["shape"])
            else np.zeros(slot["shape"], slot["dtype"])
            for name, slot in zip(outputs, interpreter.get_output_details(), strict=True)
        }

    return run


def deploy_mnn(path: str, inputs: list[str], outputs: list[str], settings: dict[str, str]) -> Run:
    run = open_mnn(path, inputs, [outputs], settings.get("precision", "normal"))
    return lambda feeds: dict.fromkeys(outputs) | run(feeds)


def within(tensors: Tensors, room: int, overflow: str) -> Tensors:
    """Those that do not fit into `room` bytes go to a file, and their offsets take their place."""
    for name, array in tensors.items():
        if isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
            if array.nbytes > room:
                with open(overflow, "ab") as file:
                    tensors[name] = file.tell()
                    np.save(file, array)
            else:
                room -= array.nbytes
    return tensors


def serve() -> None:
    # Runtimes print to standard output, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    runtime, *model = pickle.load(sys.stdin.buffer)
    opener = {"onnxruntime": open_onnxruntime, "litert": open_litert, "mnn": open_mnn}[runtime]
    run = None
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        feeds, room, overflow, anew = pickle.load(sys.stdin.buffer)
        answer: Tensors | str
        try:
            run = opener(*model) if anew or run is None else run
            answer = within(run(feeds), room, overflow)
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"
        pickle.dump(answer, answers)
        answers.flush()


def serve_deployed() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    openers = {"onnxruntime": deploy_onnxruntime, "litert": deploy_litert, "mnn": deploy_mnn}
    opened, run = None, None
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        runtime, *model, feeds = pickle.load(sys.stdin.buffer)
        answer: Tensors | tuple[bool, str]
        try:
            if run is None or model != opened:
                run = None
                run, opened = openers[runtime](*model), model
            answer = run(feeds)
        except Exception as error:
            answer = isinstance(error, OptionError), str(error).strip() or type(error).__name__
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve_deployed() if sys.argv[1:] == ["deployed"] else serve()
