include(../cmake/onnxruntime.cmake)
if(NOT TARGET ortolan_onnxruntime_headers)
  return()
endif()
