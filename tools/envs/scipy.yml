# SciPy and mpmath: the source of the distributions' reference values.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - scipy=1.18.1
  - mpmath=1.4.1
  - numpy=2
  - python=3.12
