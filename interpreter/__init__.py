"""The reference semantics: what each operator means, in numpy and scipy."""

import numpy as np

# glibc gives freed memory back to the system, and the next layer faults it in again, unless it has
# seen a block this large come and go. The block is never touched. It saves up to a fifth of a run.
np.empty(30 << 20, np.uint8)
