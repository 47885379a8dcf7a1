# The programs that tests/hosts runs: none, without ONNX Runtime's headers.
if(ORTOLAN_TESTS)
  add_custom_target(ortolan_host_tests)
endif()

include(../cmake/onnxruntime.cmake)
if(NOT TARGET ortolan_onnxruntime_headers)
  return()
endif()

add_subdirectory(library)
add_subdirectory(plugin)
