"""The reference semantics: what each operator means, in numpy and scipy."""

import numpy as np

# glibc returns freed memory to the system, so the next layer page-faults on it again. Freeing one
# large, untouched block raises glibc's threshold for that, and saves up to a fifth of a run.
np.empty(30 << 20, np.uint8)
