# The compiler, Bazel and every library that Reel builds with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - onednn=3.13.4=omp*
  - libhwy=1.4.0
  - sleef=3.9.0
  - xbyak=7.37
  - eigen=5.0.1
  - fmt=12.1.0
  - spdlog=1.17.0
  - cpptrace=1.0.4
  - openmpi=5.0.11
  - zlib=1.3.2
  - miniz=3.1.1
  - libcrc32c=1.1.2
  - dlpack=1.3
  - icu=78.3
  - pcre2=10.47
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - cli11=2.7.2
  - catch2=3.16.0
  - nlohmann_json=3.12.0
  - indicators=2.3
  - patchelf=0.17.2
