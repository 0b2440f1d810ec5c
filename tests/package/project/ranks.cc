// A user's program for mpirun.
#include <reel/distributed/distributed.h>
#include <reel/reel.h>

#include <iostream>

int main() try {
  std::cout << "total " << reel::distributed::all_reduce(reel::tensor(reel::distributed::rank() + 1)) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
