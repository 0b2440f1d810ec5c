# OpenBLAS with LAPACK, in the build that SciPy ships: one file, which needs only the C library. tools/openblas uses it.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pyelftools=0.32
  - python=3.13
  - pip
  - pip:
      - scipy-openblas32==0.3.34.481.8
