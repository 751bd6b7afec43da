import signal

from predictor.passes import pipeline

pipeline.VERIFIES = True

# A shell's background job starts with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
