# PyTorch, LibTorch and NumPy: the benchmark peers, and the source of the tests' reference values.
# benchmarks/compare preloads OpenBLAS in place of MKL. Its OpenMP build shares PyTorch's threads.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch-cpu=2.14.1=cpu_mkl*
  - libtorch=2.14.1=cpu_mkl*
  - libopenblas=0.3.34=openmp*
  - numpy=2
  - safetensors=0.7.0
  - python=3.13
