"""The modules that Caffe2 scripts import."""
