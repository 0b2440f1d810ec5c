# Turns a page of the manual into a program. Its C++ blocks, in order, are the body of main. So is the code in the last
# column of a table whose last heading is "Reel", with the blocks so far around each cell, so that each starts afresh.
BEGIN {
  print "#include <reel/reel.h>\n#include <iostream>\nusing namespace reel;\nint main() {"
}
/^```/ {
  in_block = $0 == "```cpp"
  if (in_block) blocks = blocks sprintf("#line %d \"%s\"\n", NR + 1, FILENAME)
  next
}
in_block { blocks = blocks $0 "\n" }
!/^\|/ { in_table = 0 }
/^\|.* Reel \|$/ { in_table = 1 }
in_table && /` \|$/ {
  count = split($0, pieces, "`")
  printf "{\n%s#line %d \"%s\"\n%s;\n}\n", blocks, NR, FILENAME, pieces[count - 1]
}
END { print blocks "}" }
