# find_package(TrtServer) gives the target TrtServer::trtserver.

if(NOT TARGET TrtServer::trtserver)
  get_filename_component(_despina_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(TrtServer::trtserver SHARED IMPORTED)
  set_target_properties(TrtServer::trtserver PROPERTIES
    IMPORTED_LOCATION "${_despina_root}/lib64/libtrtserver.so"
    IMPORTED_SONAME libtrtserver.so
    INTERFACE_INCLUDE_DIRECTORIES "${_despina_root}/include")
  unset(_despina_root)
endif()
