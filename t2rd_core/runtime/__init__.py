"""What it takes to run a policy file: NumPy, OpenCV and ONNX Runtime, never torch."""
