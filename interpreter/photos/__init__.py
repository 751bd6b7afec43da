"""The parts of image files that Pillow refuses or misreads. `interpreter.images` uses them."""
