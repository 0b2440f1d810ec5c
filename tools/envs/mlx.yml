# MLX for the CPU, a benchmark peer.
# Its wheel has only the reference BLAS, so benchmarks/compare preloads OpenBLAS.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libopenblas=0.3.34=pthreads*
  - numpy=2
  - python=3.13
  - pip
  - pip:
      - mlx==0.32.4
      - mlx-cpu==0.32.4
