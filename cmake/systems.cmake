# What differs between operating systems and processors.

# Code for some systems only lies in folders of these names.
if(WIN32)
  set(other_systems "linux|macos|posix")
elseif(APPLE)
  set(other_systems "linux|windows")
else()
  set(other_systems "macos|windows")
endif()

# Sets `list` to the files under the project's folder that match the pattern and are for this system.
function(ortolan_glob_for_system list pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/${pattern}")
  list(FILTER files EXCLUDE REGEX "/(${other_systems})/")
  list(TRANSFORM files PREPEND "${PROJECT_SOURCE_DIR}/")
  set(${list} ${files} PARENT_SCOPE)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(is_x86 ON)
  set(oldest_cpu -march=x86-64-v2)
else()
  # Highway marks its NEON functions +crypto, and GCC inlines them only into code that is too. No such instruction is
  # used, so CPUs without the extension run the result.
  set(oldest_cpu -march=armv8-a+crypto)
endif()
if(ZIG OR APPLE)
  set(oldest_cpu)
endif()

if(APPLE AND ZIG)
  set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -dynamiclib)  # Zig's linker crashes on a bundle, and Python loads either.
endif()

if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN ORTOLAN_EXPORTS)
  foreach(kind SHARED_LIBRARY SHARED_MODULE)
    set(CMAKE_${kind}_PREFIX "")
  endforeach()
endif()

# For a shared library that holds Ortolan. It is never unloaded, since the pool's threads run its code, and it exports
# only what the version script lists. Windows and macOS export what is marked, and base/ or the system pins the library.
function(ortolan_link_as_library target version_script)
  if(NOT WIN32 AND NOT APPLE)
    target_link_options(${target} PRIVATE "LINKER:--version-script=${version_script}" LINKER:-z,nodelete
                                          LINKER:-z,noexecstack)
    set_target_properties(${target} PROPERTIES LINK_DEPENDS "${version_script}")
  endif()
endfunction()
