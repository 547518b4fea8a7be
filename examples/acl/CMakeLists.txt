cmake_minimum_required(VERSION 3.16)
project(run_model C)

find_package(AscendCL REQUIRED)
add_executable(run_model run_model.c)
target_link_libraries(run_model AscendCL::ascendcl)
