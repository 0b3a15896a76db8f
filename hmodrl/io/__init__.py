"""Saved modules, trust, and ONNX."""
