"""The operators of Faster R-CNN and its descendants."""
