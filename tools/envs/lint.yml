# The linters that tools/lint runs, and libclang's bindings, with which it writes docs/reference.md.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1.0
  - clang-format=22.1.0
  - clang=22.1.0
  - python-clang=22.1.0
  - buildifier=8.5.1
  - shellcheck=0.11.0
  - ruff=0.16.9
  - mypy=2.3.0
  - python=3.11
