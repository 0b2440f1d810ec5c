# The libraries that define the published models, with which the examples are compared.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch-cpu=2.13.0=cpu_mkl*
  - safetensors=0.8.0
  - transformers=5.17.0
  - timm=1.0.27
  - python=3.12
