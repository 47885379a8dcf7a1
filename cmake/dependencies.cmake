# Defines ortolan_dependencies. Each library comes from the system if it is there, and otherwise from a pinned release.
# FETCHCONTENT_SOURCE_DIR_<NAME> names a source tree to use in place of a download.

add_library(ortolan_dependencies INTERFACE)

# Remembers the licence of a library that is linked in. `place` is that file, or a folder that holds it.
function(ortolan_note_licence name place)
  if(IS_DIRECTORY "${place}")
    file(GLOB files "${place}/LICENSE*" "${place}/COPYING*" "${place}/copyright")
  else()
    file(GLOB files "${place}")
  endif()
  if(NOT files)
    message(NOTICE "Found no licence for ${name} in ${place}. Add it if you pass this build on.")
  endif()
  list(TRANSFORM files PREPEND "${name}=")
  set_property(GLOBAL APPEND PROPERTY ortolan_licences ${files})
endfunction()

# Installs each in a folder of its library's name. Further arguments go to install().
function(ortolan_install_licences destination)
  get_property(licences GLOBAL PROPERTY ortolan_licences)
  foreach(licence IN LISTS licences)
    string(REGEX MATCH "^([^=]+)=(.*)" licence "${licence}")
    install(FILES "${CMAKE_MATCH_2}" DESTINATION "${destination}/${CMAKE_MATCH_1}" ${ARGN})
  endforeach()
endfunction()

# Sets `source` to the unpacked release. FetchContent itself would end a failed download without naming the package.
function(ortolan_fetch name package url)
  string(TOUPPER "${name}" upper)
  if(FETCHCONTENT_SOURCE_DIR_${upper})
    ortolan_note_licence(${name} "${FETCHCONTENT_SOURCE_DIR_${upper}}")
    set(source "${FETCHCONTENT_SOURCE_DIR_${upper}}" PARENT_SCOPE)
    return()
  endif()
  get_filename_component(archive "${url}" NAME)
  set(folder "${PROJECT_BINARY_DIR}/_deps/${name}-${archive}")
  if(NOT EXISTS "${folder}/unpacked")
    set(status 1 "ORTOLAN_FETCH is off")
    if(ORTOLAN_FETCH)
      message(STATUS "Downloading ${url}")
      file(DOWNLOAD "${url}" "${folder}/${archive}" STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 60)
    endif()
    list(POP_FRONT status failed)
    if(failed)
      message(FATAL_ERROR "Ortolan needs ${name}, which the system lacks and which could not be downloaded from "
                          "${url} (${status}). On Debian or Ubuntu: apt-get install ${package}")
    endif()
    file(ARCHIVE_EXTRACT INPUT "${folder}/${archive}" DESTINATION "${folder}/partial")
    file(RENAME "${folder}/partial" "${folder}/unpacked")
  endif()
  file(GLOB tree "${folder}/unpacked/*")
  ortolan_note_licence(${name} "${tree}")
  set(source "${tree}" PARENT_SCOPE)
endfunction()

# A library of which only the headers are used. The system's copy serves if it has the file PROBE.
function(ortolan_use_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PROBE;PACKAGE;URL;SUBDIRECTORY" "")
  if(ORTOLAN_SYSTEM_LIBRARIES)
    find_path(include_dir "${arg_PROBE}" NO_CACHE)
  endif()
  if(include_dir)
    ortolan_note_licence(${name} /usr/share/doc/${arg_PACKAGE})
  else()
    ortolan_fetch(${name} ${arg_PACKAGE} ${arg_URL})
    set(include_dir "${source}/${arg_SUBDIRECTORY}")
  endif()
  target_include_directories(ortolan_dependencies SYSTEM INTERFACE "${include_dir}")
endfunction()

# Highway's probe is a header that releases before 1.0 lack.
ortolan_use_headers(highway PROBE hwy/per_target.h PACKAGE libhwy-dev
                    URL https://github.com/google/highway/archive/refs/tags/1.4.0.tar.gz)
ortolan_use_headers(protozero PROBE protozero/pbf_reader.hpp PACKAGE libprotozero-dev SUBDIRECTORY include
                    URL https://github.com/mapbox/protozero/archive/refs/tags/v1.8.1.tar.gz)
# That of FlatBuffers is a header that releases before 2.0 lack.
ortolan_use_headers(flatbuffers PROBE flatbuffers/verifier.h PACKAGE libflatbuffers-dev SUBDIRECTORY include
                    URL https://github.com/google/flatbuffers/archive/refs/tags/v25.12.19.tar.gz)
# That of {fmt} came with release 9.
ortolan_use_headers(fmt PROBE fmt/std.h PACKAGE libfmt-dev SUBDIRECTORY include
                    URL https://github.com/fmtlib/fmt/archive/refs/tags/12.2.0.tar.gz)
ortolan_use_headers(xxhash PROBE xxhash.h PACKAGE libxxhash-dev
                    URL https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.3.tar.gz)

# The libraries with code to link. A static libortolan takes in the downloaded ones, and passes on the flags of the rest.
set(ortolan_downloaded_libraries)
set(ortolan_system_link_flags)

# Compiles these files of the release that ortolan_fetch has just unpacked.
macro(ortolan_compile_release name)
  add_library(ortolan_${name} STATIC ${ARGN})
  target_include_directories(ortolan_${name} SYSTEM PUBLIC "${source}")
  target_compile_options(ortolan_${name} PRIVATE -w)
  target_link_libraries(ortolan_dependencies INTERFACE ortolan_${name})
  list(APPEND ortolan_downloaded_libraries ortolan_${name})
endmacro()

if(ORTOLAN_SYSTEM_LIBRARIES)
  find_package(PkgConfig QUIET)
  # A wheel takes a copy of the system's RE2 along, which only Linux lets it do without rewriting the library.
  if(PKG_CONFIG_FOUND AND (NOT SKBUILD OR CMAKE_SYSTEM_NAME STREQUAL "Linux"))
    pkg_check_modules(RE2 QUIET IMPORTED_TARGET re2)
  endif()
  # The archive, so that nothing more is needed at run time.
  find_library(utf8proc_archive libutf8proc.a NO_CACHE)
  find_path(utf8proc_include_dir utf8proc.h NO_CACHE)
endif()

if(TARGET PkgConfig::RE2)
  target_link_libraries(ortolan_dependencies INTERFACE PkgConfig::RE2)
  list(APPEND ortolan_system_link_flags ${RE2_LDFLAGS})
else()
  # A release from before RE2 needed Abseil.
  ortolan_fetch(re2 "libre2-dev pkg-config" https://github.com/google/re2/archive/refs/tags/2022-06-01.tar.gz)
  file(GLOB re2_sources "${source}/re2/*.cc")
  ortolan_compile_release(re2 ${re2_sources} "${source}/util/rune.cc" "${source}/util/strutil.cc")
endif()

if(utf8proc_archive AND utf8proc_include_dir)
  target_include_directories(ortolan_dependencies SYSTEM INTERFACE "${utf8proc_include_dir}")
  target_link_libraries(ortolan_dependencies INTERFACE "${utf8proc_archive}")
  list(APPEND ortolan_system_link_flags "${utf8proc_archive}")
  ortolan_note_licence(utf8proc /usr/share/doc/libutf8proc-dev)
else()
  ortolan_fetch(utf8proc libutf8proc-dev https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.11.3.tar.gz)
  enable_language(C)
  ortolan_compile_release(utf8proc "${source}/utf8proc.c")
  target_compile_definitions(ortolan_utf8proc PUBLIC UTF8PROC_STATIC)
endif()

# src/base/cpu.cpp alone uses cpu_features, and only on x86.
if(is_x86)
  if(ORTOLAN_SYSTEM_LIBRARIES)
    find_library(cpu_features_archive libcpu_features.a NO_CACHE)
    find_path(cpu_features_include_dir cpuinfo_x86.h PATH_SUFFIXES cpu_features NO_CACHE)
  endif()
  if(cpu_features_archive AND cpu_features_include_dir)
    target_link_libraries(ortolan_dependencies INTERFACE "${cpu_features_archive}")
    list(APPEND ortolan_system_link_flags "${cpu_features_archive}")
    ortolan_note_licence(cpu_features /usr/share/doc/libcpu-features-dev)
  else()
    ortolan_fetch(cpu_features libcpu-features-dev
                  https://github.com/google/cpu_features/archive/refs/tags/v0.11.0.tar.gz)
    enable_language(C)
    set(cpu_features_sources impl_x86_linux_or_android.c impl_x86_windows.c filesystem.c stack_line_reader.c string_view.c)
    list(TRANSFORM cpu_features_sources PREPEND "${source}/src/")
    ortolan_compile_release(cpu_features ${cpu_features_sources})
    set(cpu_features_include_dir "${source}/include")
    target_include_directories(ortolan_cpu_features PRIVATE "${cpu_features_include_dir}")
    target_compile_definitions(ortolan_cpu_features PRIVATE STACK_LINE_READER_BUFFER_SIZE=1024)
  endif()
  set_source_files_properties(src/base/cpu.cpp PROPERTIES COMPILE_OPTIONS "-isystem${cpu_features_include_dir}")
endif()

find_package(Threads REQUIRED)
target_link_libraries(ortolan_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# Zig links its own C++ library, and on Windows the start-up code of MinGW-w64.
if(ZIG)
  get_filename_component(zig_libraries "${ZIG}/../lib" ABSOLUTE)
  foreach(name libcxx libcxxabi libunwind)
    ortolan_note_licence(${name} "${zig_libraries}/${name}")
  endforeach()
  if(WIN32)
    ortolan_note_licence(mingw-w64 "${zig_libraries}/libc/mingw")
  endif()
endif()
