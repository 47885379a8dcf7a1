cmake_minimum_required(VERSION 3.22)
project(Ortolan VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_COMPILER_LAUNCHER ccache)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Hot loops are written with vectors, so -O3 would add only build time and size.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# Contraction is off so that results do not depend on what the compiler fuses; kernels ask for FMA by name.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-math-errno -ffp-contract=off
                    -fno-strict-aliasing $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=cheap>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-march=x86-64-v2)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(ortolan_core STATIC ${sources})
target_include_directories(ortolan_core PUBLIC include src)
target_link_libraries(ortolan_core PUBLIC PkgConfig::RE2 Threads::Threads)

# What users link: the same library, with only the public headers.
add_library(ortolan INTERFACE)
add_library(ortolan::ortolan ALIAS ortolan)
target_include_directories(ortolan INTERFACE include)
target_link_libraries(ortolan INTERFACE $<LINK_ONLY:ortolan_core>)

add_subdirectory(python)

find_package(GTest REQUIRED)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/*_test.cpp)
add_executable(ortolan_tests EXCLUDE_FROM_ALL ${test_sources})
target_include_directories(ortolan_tests PRIVATE tests)
target_compile_options(ortolan_tests PRIVATE -O0)
target_link_libraries(ortolan_tests PRIVATE ortolan_core GTest::gtest_main)
