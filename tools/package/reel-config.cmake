# find_package(reel) defines the target reel::reel. Every path is relative to this file, so the package can be moved.
if(TARGET reel::reel)
  return()
endif()

get_filename_component(_reel_lib "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_reel_lib "${_reel_lib}/../.." ABSOLUTE)
get_filename_component(_reel_include "${_reel_lib}/../include" ABSOLUTE)

add_library(reel::reel SHARED IMPORTED)
set_target_properties(reel::reel PROPERTIES
  IMPORTED_LOCATION "${_reel_lib}/libreel.so"
  IMPORTED_SONAME libreel.so
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_reel_include}")

unset(_reel_lib)
unset(_reel_include)
