include(GNUInstallDirs)
include(generate.cmake)

set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
write_entry_names("${generated}/onnxruntime_entries.h" "${onnxruntime_include_dir}/onnxruntime_c_api.h"
                  "${onnxruntime_include_dir}/onnxruntime_ep_c_api.h")
write_version_script("${generated}/versions.map")

# The interface without its exports. The Python module has it too, since libraries of custom operators call it.
file(GLOB api_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER api_sources EXCLUDE REGEX "/exports\\.cpp$")
add_library(ortolan_onnxruntime_api STATIC ${api_sources})
target_include_directories(ortolan_onnxruntime_api SYSTEM PRIVATE "${generated}")
target_include_directories(ortolan_onnxruntime_api PUBLIC .. PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_compile_definitions(ortolan_onnxruntime_api PRIVATE ORTOLAN_RELEASE="${PROJECT_VERSION}"
                           INTERFACE ORTOLAN_HAS_ONNXRUNTIME_API)
target_link_libraries(ortolan_onnxruntime_api PUBLIC ortolan::ortolan PRIVATE ortolan_onnxruntime_headers ${CMAKE_DL_LIBS})

add_library(ortolan_libonnxruntime SHARED exports.cpp)
set_target_properties(ortolan_libonnxruntime PROPERTIES OUTPUT_NAME onnxruntime NO_SONAME ON
                      LINK_DEPENDS "${generated}/versions.map")
target_link_libraries(ortolan_libonnxruntime PRIVATE ortolan_onnxruntime_api ortolan_onnxruntime_headers)
# It has ONNX Runtime's SONAME, though not by SOVERSION, which would make libonnxruntime.so a link: a wheel holds none.
# It is never unloaded, because its threads outlive its sessions.
target_link_options(ortolan_libonnxruntime PRIVATE "LINKER:--version-script=${generated}/versions.map"
                    LINKER:-soname,libonnxruntime.so.1 LINKER:--exclude-libs,ALL LINKER:-z,nodelete LINKER:-z,noexecstack)

# Programs ask for it by either name. In a folder of its own, it shadows ONNX Runtime only for those who want that.
file(CREATE_LINK libonnxruntime.so "${CMAKE_CURRENT_BINARY_DIR}/libonnxruntime.so.1" SYMBOLIC)
set(destination "${CMAKE_INSTALL_LIBDIR}/ortolan/onnxruntime")
install(TARGETS ortolan_libonnxruntime LIBRARY DESTINATION "${destination}" COMPONENT libonnxruntime)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/libonnxruntime.so.1" DESTINATION "${destination}" COMPONENT libonnxruntime)

if(ORTOLAN_PYTHON)
  target_link_libraries(_native PRIVATE ortolan_onnxruntime_api)
  # onnxruntime-genai looks for it within the package named onnxruntime, for which Ortolan has a stand-in.
  set(capi ortolan/_site/onnxruntime/capi)
  install(TARGETS ortolan_libonnxruntime LIBRARY DESTINATION ${capi} COMPONENT python EXCLUDE_FROM_ALL)
  file(CREATE_LINK "${CMAKE_CURRENT_BINARY_DIR}/libonnxruntime.so"
       "${PROJECT_BINARY_DIR}/python/${capi}/libonnxruntime.so" SYMBOLIC)
endif()

find_library(stock_library onnxruntime HINTS "${onnxruntime_prefix}/lib" NO_CACHE)
if(ORTOLAN_TESTS AND stock_library)
  add_executable(ortolan_onnxruntime_client EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/tests/hosts/library/client.cpp")
  target_compile_options(ortolan_onnxruntime_client PRIVATE -O0)
  target_include_directories(ortolan_onnxruntime_client SYSTEM PRIVATE "${generated}")
  target_include_directories(ortolan_onnxruntime_client PRIVATE ..)
  target_link_libraries(ortolan_onnxruntime_client PRIVATE ortolan_onnxruntime_headers "${stock_library}" ${CMAKE_DL_LIBS})
  # conda-forge's build needs the newer C++ library that lies beside it.
  target_link_options(ortolan_onnxruntime_client PRIVATE LINKER:--allow-shlib-undefined LINKER:--enable-new-dtags)
  add_dependencies(ortolan_host_tests ortolan_onnxruntime_client)

  add_library(ortolan_onnxruntime_operators MODULE EXCLUDE_FROM_ALL
              "${PROJECT_SOURCE_DIR}/tests/hosts/library/operators.cpp")
  target_compile_options(ortolan_onnxruntime_operators PRIVATE -O0)
  target_link_libraries(ortolan_onnxruntime_operators PRIVATE ortolan_onnxruntime_headers)
  add_dependencies(ortolan_onnxruntime_client ortolan_onnxruntime_operators)
endif()
