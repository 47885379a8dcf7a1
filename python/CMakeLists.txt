find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python module needs nanobind: run '${Python_EXECUTABLE} -m pip install nanobind', "
                      "or configure with -DORTOLAN_PYTHON=OFF.")
endif()

if(APPLE AND ZIG)
  # Zig's linker cannot read nanobind's list of the symbols that the interpreter defines.
  function(nanobind_link_options target)
    target_link_options(${target} PRIVATE LINKER:-undefined,dynamic_lookup)
  endfunction()
endif()

# nanobind counts on Python.h for this header, which the stable ABI leaves out.
if(SKBUILD_SABI_COMPONENT)
  add_compile_options(-includestdio.h)
endif()

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
# Symbols stay, for perf; a wheel is stripped when it is installed.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN ortolan ${native_sources})
target_include_directories(_native PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(_native PRIVATE ortolan::ortolan ortolan_dependencies Python::NumPy)
ortolan_link_as_library(_native "${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map")
set(into_package DESTINATION ortolan COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD AND TARGET PkgConfig::RE2)
  # The system's RE2 comes along, with the Abseil that later releases need. Only an RPATH, not a RUNPATH, reaches that.
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN")
  target_link_options(ortolan_dependencies INTERFACE LINKER:--disable-new-dtags)
  install(TARGETS _native RUNTIME_DEPENDENCIES PRE_INCLUDE_REGEXES "^lib(re2|absl)" PRE_EXCLUDE_REGEXES "."
          LIBRARY ${into_package})
  ortolan_note_licence(re2 /usr/share/doc/libre2-dev)
  if(RE2_LIBRARIES MATCHES absl)
    ortolan_note_licence(abseil /usr/share/doc/libabsl-dev)
  endif()
else()
  install(TARGETS _native LIBRARY ${into_package})
endif()

if(SKBUILD)
  # An interpreter for another platform cannot be asked for its suffix, and each takes the plain one.
  if(CMAKE_CROSSCOMPILING AND (WIN32 OR NOT SKBUILD_SABI_COMPONENT))
    set_target_properties(_native PROPERTIES SUFFIX "${NB_SUFFIX_EXT}")
  endif()
  file(GLOB nanobind_licences "${NB_DIR}-*.dist-info/licenses")
  ortolan_note_licence(nanobind "${nanobind_licences}")
  ortolan_note_licence(robin_map "${NB_DIR}/ext/robin_map/include/tsl/robin_growth_policy.h")
  ortolan_install_licences("${SKBUILD_METADATA_DIR}/licenses" COMPONENT python)
  return()
endif()

# The build tree holds an importable package: the module, among links to the sources.
set(package "${CMAKE_CURRENT_BINARY_DIR}/ortolan")
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
file(MAKE_DIRECTORY "${package}")
file(GLOB_RECURSE old_links "${package}/*")
foreach(link IN LISTS old_links)
  if(NOT EXISTS "${link}")
    file(REMOVE "${link}")
  endif()
endforeach()
file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/ortolan"
     ortolan/*.py ortolan/*.pyi ortolan/*.typed ortolan/*.egg-info)
foreach(name IN LISTS package_files)
  get_filename_component(folder "${package}/${name}" DIRECTORY)
  file(MAKE_DIRECTORY "${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/ortolan/${name}" "${package}/${name}" SYMBOLIC)
endforeach()

# With bytecode, as pip installs it: compiling the sources would take most of an import's time.
list(FILTER package_files INCLUDE REGEX "\\.py$")
list(TRANSFORM package_files PREPEND "${package}/")
add_custom_command(OUTPUT bytecode.stamp DEPENDS ${package_files} COMMENT "Compiling the Python package"
                   COMMAND Python::Interpreter -m compileall -q "${package}"
                   COMMAND "${CMAKE_COMMAND}" -E touch bytecode.stamp)
add_custom_target(ortolan_bytecode ALL DEPENDS bytecode.stamp)
