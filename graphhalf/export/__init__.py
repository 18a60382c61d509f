"""From a GraphDef to ONNX: the only place that knows both."""
