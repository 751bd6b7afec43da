"""Importing Caffe's models: a .prototxt that lists layers, and a .caffemodel of their weights."""
