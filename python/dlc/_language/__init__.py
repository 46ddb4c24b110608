"""Language models: an ONNX graph over the user's own files, and text on either side of it."""
