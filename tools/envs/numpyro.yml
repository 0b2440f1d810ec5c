# NumPyro, the peer of the samplers, and ArviZ, the reference for their diagnostics.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - arviz-stats-core=1.3.2
  - jax=0.10.2
  - jaxlib=0.10.2=cpu*
  - numpy=2
  - numpyro=0.21.0
  - python=3.12
