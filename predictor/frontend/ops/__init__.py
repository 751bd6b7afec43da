"""The operators that have kernels, each as nodes. One module holds each family."""
