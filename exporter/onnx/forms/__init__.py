"""Forms: the operators that Caffe2 lacks, written in its own so that it can run a saved model."""
