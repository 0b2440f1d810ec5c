# Turns the code in Markdown pages into C++, with one function for each page. pages.h declares the result.
#
# A page's `cpp` blocks run in order. Each block sees the names of the blocks before it, and may reuse them.
#
#   STATEMENT;  // prints TEXT     The statement must print the line TEXT.
#   a block marked `output`        The code before it must print these lines.
#   <!-- cpp CODE -->              Code that the reader need not see. It may span lines.
#   <!-- compile only: REASON -->  The next block is compiled, but does not run.
#   a table whose last heading     The code that ends each row runs after the blocks above the table. The page starts
#   is "Reel"                      afresh for each row.

function emit(text) { body = body text "\n" }

function emit_at(line, text) { emit("#line " line " \"" path "\"\n" text) }

function expectation(text) { return "run.expect_printed(R\"shown(" text ")shown\", __LINE__);" }

function open_block() {
  emit(compile_only ? "if (false) {" : "{")
  ++depth
}

function close_block() {
  if (compile_only) {
    emit("}")
    --depth
  }
  compile_only = 0
}

function add_code(text) {
  if (text ~ /^#include/) {
    includes = includes text "\n"
    return
  }
  sub(/^int main\(\)/, "", text)  # The body of a whole program becomes a block like any other.
  if (match(text, /\/\/ prints /)) text = substr(text, 1, RSTART - 1) expectation(substr(text, RSTART + RLENGTH))
  emit_at(FNR, text)
}

function end_page() {
  if (body != "") {
    for (; depth > 0; --depth) emit("}")
    functions = functions "static void page_" ++pages "([[maybe_unused]] manual::Run& run) {\n" body "}\n"
    table = table "      {\"" path "\", " rows + 0 ", page_" pages "},\n"
  }
  body = inside = ""
  rows = in_table = compile_only = 0
}

FNR == 1 {
  end_page()
  path = FILENAME
}

inside != "" && inside != "comment" && /^ *```$/ {
  if (inside == "cpp") close_block()
  if (inside == "output") emit_at(first_line, expectation(substr(shown, 2)))
  inside = ""
  next
}

inside == "" && /^ *```/ {
  inside = /```(cpp|c\+\+)$/ ? "cpp" : /```output$/ ? "output" : "other"
  if (inside == "cpp") open_block()
  first_line = FNR
  shown = ""
  next
}

inside == "" && sub(/^<!-- cpp/, "") {
  inside = "comment"
  open_block()
}

inside == "comment" {
  ends = sub(/-->$/, "")
  add_code($0)
  if (ends) {
    close_block()
    inside = ""
  }
  next
}

inside == "cpp" { add_code($0) }
inside == "output" { shown = shown "\n" $0 }
inside != "" { next }

/^<!-- compile only: .+ -->$/ { compile_only = 1 }
!/^\|/ { in_table = 0 }
/^\|.* Reel \|$/ { in_table = 1 }
in_table && /` \|$/ {
  count = split($0, pieces, "`")
  emit_at(FNR, "if (run.row() == " ++rows ") { " pieces[count - 1] "; return; }")
}

END {
  end_page()
  print "#include <reel/reel.h>\n#include <iostream>\n" includes "#include \"tests/docs/pages.h\"\n"
  print "// An example names results that it does not use, and reuses the names of earlier examples."
  count = split("unused-variable unused-but-set-variable unused-parameter shadow=local shadow=compatible-local", warnings)
  for (i = 1; i <= count; ++i) print "#pragma GCC diagnostic ignored \"-W" warnings[i] "\""
  print "\nusing namespace reel;\n\n" functions
  print "std::vector<manual::Page> manual::pages() {\n  return {\n" table "  };\n}"
}
