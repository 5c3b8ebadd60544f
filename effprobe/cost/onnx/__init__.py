"""The front end for ONNX. It imports neither torch nor the `onnx` package."""
