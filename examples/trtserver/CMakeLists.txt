cmake_minimum_required(VERSION 3.16)
project(infer C)

find_package(Threads REQUIRED)
find_package(TrtServer REQUIRED)
add_executable(infer infer.c)
target_link_libraries(infer TrtServer::trtserver Threads::Threads)
