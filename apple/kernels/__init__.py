"""Building blocks of Numba kernels: compilation, SIMD vectors, geometry and memory layout."""
