# Looks for ONNX Runtime's headers, which only hosts/ needs. If they are there, it defines ortolan_onnxruntime_headers,
# and sets onnxruntime_include_dir to their folder and onnxruntime_prefix to the one that holds include/.

set(ORTOLAN_ONNXRUNTIME_DIR "" CACHE PATH "The folder that holds ONNX Runtime's include/")
set(oldest_api 24)

# A folder that the user names is the only one searched.
set(named "${ORTOLAN_ONNXRUNTIME_DIR}")
if(NOT named)
  set(named "$ENV{ORTOLAN_ONNXRUNTIME_DIR}")
endif()
if(named)
  cmake_path(ABSOLUTE_PATH named BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set(places PATHS "${named}" NO_DEFAULT_PATH)
elseif(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(places HINTS "$ENV{XDG_CACHE_HOME}/ortolan/onnxruntime")
else()
  set(places HINTS "$ENV{HOME}/.cache/ortolan/onnxruntime")
endif()
find_path(onnxruntime_include_dir onnxruntime_c_api.h ${places} NO_CACHE NO_CMAKE_FIND_ROOT_PATH
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session onnxruntime onnxruntime/core/session)

set(api 0)
if(onnxruntime_include_dir)
  file(STRINGS "${onnxruntime_include_dir}/onnxruntime_c_api.h" api REGEX "^#define ORT_API_VERSION ")
  string(REGEX MATCH "[0-9]+" api "${api}")
endif()

if(api GREATER_EQUAL oldest_api)
  add_library(ortolan_onnxruntime_headers INTERFACE)
  target_include_directories(ortolan_onnxruntime_headers SYSTEM INTERFACE "${onnxruntime_include_dir}")
  string(REGEX REPLACE "/include(/onnxruntime(/core/session)?)?/?$" "" onnxruntime_prefix "${onnxruntime_include_dir}")
elseif(named)
  message(FATAL_ERROR "ORTOLAN_ONNXRUNTIME_DIR is ${named}, which has no onnxruntime_c_api.h of ONNX Runtime "
                      "1.${oldest_api} or later. Name the folder that holds include/, or leave the setting out.")
else()
  message(NOTICE "Leaving out Ortolan's libonnxruntime.so and its plugin for ONNX Runtime: they need the headers of "
                 "ONNX Runtime 1.${oldest_api} or later. Run scripts/fetch_onnxruntime.sh, or set ORTOLAN_ONNXRUNTIME_DIR.")
endif()
