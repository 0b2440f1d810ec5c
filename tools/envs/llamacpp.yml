# llama.cpp, a benchmark peer. conda-forge builds it without AVX.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=9222=cpu_mkl*
