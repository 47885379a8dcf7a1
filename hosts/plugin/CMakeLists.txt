include(GNUInstallDirs)

file(GLOB plugin_sources CONFIGURE_DEPENDS *.cpp)
add_library(ortolan_plugin_objects OBJECT ${plugin_sources})
target_include_directories(ortolan_plugin_objects PRIVATE ..)
target_compile_definitions(ortolan_plugin_objects PRIVATE ORTOLAN_RELEASE="${PROJECT_VERSION}")
target_link_libraries(ortolan_plugin_objects PRIVATE ortolan_core ortolan_onnxruntime_headers)

# The Python module is the plugin too, which spares a wheel one more copy of Ortolan.
if(ORTOLAN_PYTHON)
  target_link_libraries(_native PRIVATE ortolan_plugin_objects)
endif()
if(NOT SKBUILD)
  add_library(ortolan_plugin MODULE)
  target_link_libraries(ortolan_plugin PRIVATE ortolan_plugin_objects)
  ortolan_link_as_library(ortolan_plugin "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
  install(TARGETS ortolan_plugin LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/ortolan" COMPONENT plugin)
endif()
