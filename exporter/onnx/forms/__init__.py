"""The operators that Caffe2 never had, spelled in its own, so that the real one runs a file."""
