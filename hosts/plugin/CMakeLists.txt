include(GNUInstallDirs)

file(GLOB plugin_sources CONFIGURE_DEPENDS *.cpp)
add_library(ortolan_plugin MODULE ${plugin_sources})
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(ortolan_plugin PROPERTIES LINK_DEPENDS "${exports}")
target_include_directories(ortolan_plugin PRIVATE ..)
target_compile_definitions(ortolan_plugin PRIVATE ORTOLAN_RELEASE="${PROJECT_VERSION}")
target_link_libraries(ortolan_plugin PRIVATE ortolan_core ortolan_onnxruntime_headers)
# It is never unloaded, because the host's threads keep its scratch memory until they end.
target_link_options(ortolan_plugin PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,nodelete LINKER:-z,noexecstack)

install(TARGETS ortolan_plugin LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/ortolan" COMPONENT plugin)
if(ORTOLAN_PYTHON)
  install(TARGETS ortolan_plugin LIBRARY DESTINATION ortolan COMPONENT python EXCLUDE_FROM_ALL)
  file(CREATE_LINK "${CMAKE_CURRENT_BINARY_DIR}/libortolan_plugin.so"
       "${PROJECT_BINARY_DIR}/python/ortolan/libortolan_plugin.so" SYMBOLIC)
endif()
