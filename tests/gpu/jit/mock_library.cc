// Stands in for a library of NVIDIA's, in the tests of where Reel looks for one.
extern "C" int answer() { return 42; }
