"""The layers that `brew` offers. Each takes a model, an input and the name of its output."""
