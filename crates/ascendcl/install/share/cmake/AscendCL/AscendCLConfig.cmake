# find_package(AscendCL) gives the target AscendCL::ascendcl, which has the aclnn operators too.

if(NOT TARGET AscendCL::ascendcl)
  get_filename_component(_despina_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(AscendCL::ascendcl SHARED IMPORTED)
  set_target_properties(AscendCL::ascendcl PROPERTIES
    IMPORTED_LOCATION "${_despina_root}/lib64/libascendcl.so"
    IMPORTED_SONAME libascendcl.so
    INTERFACE_INCLUDE_DIRECTORIES "${_despina_root}/include")
  unset(_despina_root)
endif()
