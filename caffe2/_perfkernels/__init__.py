"""Single operators on the C kernels, for a workspace in which every blob stays."""
