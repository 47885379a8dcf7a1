cmake_minimum_required(VERSION 3.22)
project(Ortolan VERSION 0.2.0 LANGUAGES CXX)

option(ORTOLAN_PYTHON "Build the Python package, in python/ of the build folder" ${PROJECT_IS_TOP_LEVEL})
option(ORTOLAN_HOSTS "Build the parts that need ONNX Runtime's headers, if those are found" ${PROJECT_IS_TOP_LEVEL})
option(ORTOLAN_LIBRARIES "Build and install the libraries for C and C++ programs" ${PROJECT_IS_TOP_LEVEL})
option(ORTOLAN_TESTS "Offer the targets ortolan_tests and ortolan_example" ${PROJECT_IS_TOP_LEVEL})
option(ORTOLAN_BENCHMARKS "Offer the target ortolan_bench" ${PROJECT_IS_TOP_LEVEL})
option(ORTOLAN_FETCH "Download the libraries that the system lacks" ON)
option(ORTOLAN_SYSTEM_LIBRARIES "Prefer the system's libraries to downloaded ones" ON)
option(ORTOLAN_WERROR "Treat compiler warnings as errors" OFF)
set(ORTOLAN_SANITIZER "" CACHE STRING "Build with a sanitizer: address (which includes undefined) or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_program(ORTOLAN_CCACHE ccache)
if(ORTOLAN_CCACHE AND NOT ZIG AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without this setting, ccache would pass over all that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ccache)
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Hot loops are written with vectors, so -O3 would add only build time and size.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

include(cmake/systems.cmake)
if(ORTOLAN_SANITIZER)
  include(cmake/sanitizers.cmake)
endif()

# Before the options below, which are for Ortolan's own code.
include(cmake/dependencies.cmake)

# Contraction is off so that results do not depend on what the compiler fuses; kernels ask for FMA by name.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-math-errno -fno-trapping-math -ffp-contract=off
                    -fno-strict-aliasing ${oldest_cpu} $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=cheap>
                    $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
if(ORTOLAN_WERROR)
  add_compile_options(-Werror)
endif()

ortolan_glob_for_system(sources src/*.cpp)
add_library(ortolan_core STATIC ${sources})
target_include_directories(ortolan_core PUBLIC include src)
target_link_libraries(ortolan_core PUBLIC ortolan_dependencies)
# Saves nearly a third of the build. clang-tidy goes without, and so finds an include that is missing.
target_precompile_headers(ortolan_core PRIVATE <algorithm> <array> <atomic> <cmath> <functional> <map> <memory>
                          <numeric> <optional> <span> <string> <unordered_map> <variant> <vector>)
if(ORTOLAN_SANITIZER STREQUAL address)
  ortolan_relax_vector_code(ortolan_core)
endif()
set_source_files_properties(src/api/c/status.cpp PROPERTIES COMPILE_DEFINITIONS ORTOLAN_VERSION="${PROJECT_VERSION}")

# What users link: the same library, with only the public headers.
add_library(ortolan INTERFACE)
add_library(ortolan::ortolan ALIAS ortolan)
target_include_directories(ortolan INTERFACE include)
target_link_libraries(ortolan INTERFACE $<LINK_ONLY:ortolan_core>)
target_compile_features(ortolan INTERFACE cxx_std_20)

if(ORTOLAN_LIBRARIES)
  include(cmake/install.cmake)
endif()
if(ORTOLAN_PYTHON)
  add_subdirectory(python)
endif()
if(ORTOLAN_HOSTS)
  add_subdirectory(hosts)
endif()
if(ORTOLAN_TESTS)
  include(cmake/tests.cmake)
  include(cmake/fuzz.cmake)
endif()
if(ORTOLAN_BENCHMARKS)
  include(cmake/benchmarks.cmake)
endif()
