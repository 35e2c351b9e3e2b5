"""The numba kernels that run gate tables. Each is compiled when it is first called."""
