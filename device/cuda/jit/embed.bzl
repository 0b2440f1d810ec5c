"""Compiles the kernels' headers into the library as text, for NVRTC."""

_TEMPLATE = """
{
  echo '#include "reel/device/cuda/jit/nvrtc.h"'
  echo 'std::span<const reel::cuda::Header> reel::cuda::headers() {'
  echo 'static constexpr Header all[] = {'
  for file in $(SRCS); do
    printf '{"%s", R"header(' "$$(basename "$$file")"
    cat "$$file"
    echo ')header"},'
  done
  echo '}; return all; }'
} >$@
"""

def embedded_headers(name, srcs):
    """Writes NAME.cc, which defines headers() of nvrtc.h."""
    native.genrule(name = name, srcs = srcs, outs = [name + ".cc"], cmd = _TEMPLATE)
