// A graph function as lines of text that refer to each other: what its listing and its drawing have in common.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reel/graph/graph_function.h"

namespace reel::graph {

/// One step of a function, or a block of them.
struct Line {
  enum class Kind : uint8_t {
    boundary,  ///< An argument or a result, of the function or of a body.
    variable,  ///< A read or a write.
    constant,
    op,
    fused_loop,  ///< A block. Its lines use and define values as any others do.
    body,        ///< A block inside a control-flow op.
  };

  /// A value has a name such as "%7", which no other in the outline has. A 0-d constant is named by its number.
  struct Value {
    std::string name;
    std::string spec;
  };

  Kind kind;
  std::string label;
  std::vector<Value> inputs = {};
  std::vector<Value> outputs = {};
  std::vector<std::string> attributes = {};  ///< Each as "name=value".
  std::vector<Line> inner = {};

  /// Such as "multiply(%3, 0.5)" or "result 0 = %4". The inputs after the first `most` become "...".
  std::string call(size_t most = SIZE_MAX) const;
};

/// No text in it holds a control character.
std::vector<Line> outline(Function& function, GraphStage stage, const NamedVariables& names);

}  // namespace reel::graph
