cmake_minimum_required(VERSION 3.21)
project(run_model CXX)

find_package(gconv REQUIRED)
add_executable(run_model main.cc)
target_link_libraries(run_model PRIVATE gconv::gconv)
