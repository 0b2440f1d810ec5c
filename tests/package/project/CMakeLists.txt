# A user's project, which knows Reel only as an installed package.
cmake_minimum_required(VERSION 3.16)
project(train LANGUAGES CXX)

find_package(reel 0.1 REQUIRED)

add_executable(train train.cc)
target_link_libraries(train PRIVATE reel::reel)

add_executable(ranks ranks.cc)
target_link_libraries(ranks PRIVATE reel::reel)

add_library(plugin MODULE plugin.cc)
target_link_libraries(plugin PRIVATE reel::reel)
