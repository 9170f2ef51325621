"""What the formats share when they save ONNX's ops as their own. Each has its rules in its own `lowering` package."""
