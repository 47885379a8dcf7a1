"""Where ONNX Runtime keeps its exceptions, for code that imports them from there."""
