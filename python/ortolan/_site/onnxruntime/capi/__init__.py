"""The modules from which callers import ONNX Runtime's exceptions and classes."""
