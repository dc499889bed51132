"""From a trained ONNX model to checked graphs and engines."""
