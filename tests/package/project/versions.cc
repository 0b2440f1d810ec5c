// Prints Reel's version three times: from the header's numbers, from the header's text, and from the library.
#include <reel/version.h>

#include <iostream>

int main() {
  std::cout << REEL_VERSION_MAJOR << '.' << REEL_VERSION_MINOR << '.' << REEL_VERSION_PATCH << ' ' << REEL_VERSION
            << ' ' << reel::version() << '\n';
}
