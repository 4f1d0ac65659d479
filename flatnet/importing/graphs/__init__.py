"""Find the network in a graph of ONNX's operators. Nothing here needs the onnx package, so any format can use it."""
