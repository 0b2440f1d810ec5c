# PyTorch, LibTorch and NumPy: the benchmark peers, and the source of the tests' reference values.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch-cpu=2.14.1=cpu_mkl*
  - libtorch=2.14.1=cpu_mkl*
  - numpy=2
  - safetensors=0.7.0
  - python=3.13
