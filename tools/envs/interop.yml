# The Python libraries whose files and memory Reel exchanges, for tests/interop/run.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - numpy=2.5.4
  - safetensors=0.7.0
  - tensorboard=2.20.0
  - libblas=*=*netlib
  - python=3.13
