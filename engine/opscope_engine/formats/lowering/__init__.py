"""Saving ONNX's ops as another format's. Each format has its rules in its own `lowering` package; see `Builder`."""
