"""The first Caffe's models: a .prototxt that lists layers, and a .caffemodel with their weights."""
