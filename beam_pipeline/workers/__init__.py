"""The processes that do a machine's share of a build. They import neither Beam nor TensorFlow."""
