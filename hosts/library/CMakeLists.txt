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
                           $<$<BOOL:${MINGW}>:_POSIX_THREAD_SAFE_FUNCTIONS>
                           INTERFACE ORTOLAN_HAS_ONNXRUNTIME_API)
target_link_libraries(ortolan_onnxruntime_api PUBLIC ortolan::ortolan PRIVATE ortolan_dependencies ortolan_onnxruntime_headers)

add_library(ortolan_libonnxruntime SHARED exports.cpp)
set_target_properties(ortolan_libonnxruntime PROPERTIES OUTPUT_NAME onnxruntime)
target_link_libraries(ortolan_libonnxruntime PRIVATE ortolan_onnxruntime_api ortolan_onnxruntime_headers)
ortolan_link_as_library(ortolan_libonnxruntime "${generated}/versions.map")

# In a folder of its own, it shadows ONNX Runtime only for those who want that.
set(destination "${CMAKE_INSTALL_LIBDIR}/ortolan/onnxruntime")
install(TARGETS ortolan_libonnxruntime DESTINATION "${destination}" COMPONENT libonnxruntime)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # It has ONNX Runtime's SONAME, though not by SOVERSION, which would make libonnxruntime.so a link: a wheel holds none.
  set_target_properties(ortolan_libonnxruntime PROPERTIES NO_SONAME ON)
  target_link_options(ortolan_libonnxruntime PRIVATE LINKER:-soname,libonnxruntime.so.1)
  if(NOT ZIG)
    target_link_options(ortolan_libonnxruntime PRIVATE LINKER:--exclude-libs,ALL)
  endif()
  # Programs ask for it by either name.
  file(CREATE_LINK libonnxruntime.so "${CMAKE_CURRENT_BINARY_DIR}/libonnxruntime.so.1" SYMBOLIC)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/libonnxruntime.so.1" DESTINATION "${destination}" COMPONENT libonnxruntime)
endif()

if(ORTOLAN_PYTHON)
  target_link_libraries(_native PRIVATE ortolan_onnxruntime_api)
  # onnxruntime-genai looks for it within the package named onnxruntime, for which Ortolan has a stand-in.
  set(capi ortolan/_site/onnxruntime/capi)
  install(TARGETS ortolan_libonnxruntime LIBRARY DESTINATION ${capi} COMPONENT python EXCLUDE_FROM_ALL
          RUNTIME DESTINATION ${capi} COMPONENT python EXCLUDE_FROM_ALL)
  if(SKBUILD AND TARGET PkgConfig::RE2)
    set_target_properties(ortolan_libonnxruntime PROPERTIES INSTALL_RPATH "$ORIGIN/../../..")  # The package's copy of RE2.
  elseif(NOT SKBUILD)
    set(name "${CMAKE_SHARED_LIBRARY_PREFIX}onnxruntime${CMAKE_SHARED_LIBRARY_SUFFIX}")
    file(CREATE_LINK "${CMAKE_CURRENT_BINARY_DIR}/${name}" "${PROJECT_BINARY_DIR}/python/${capi}/${name}" SYMBOLIC)
  endif()
endif()

find_library(stock_library onnxruntime HINTS "${onnxruntime_prefix}/lib" NO_CACHE)
if(ORTOLAN_TESTS AND stock_library AND NOT CMAKE_CROSSCOMPILING)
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
