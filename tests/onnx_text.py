"""Small models written in ONNX's own text syntax."""

import onnx.parser


def model_bytes(text, opset=18, ir_version=10):
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "local" : 1]>\n'
    return onnx.parser.parse_model(header + text).SerializeToString()
