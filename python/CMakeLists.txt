find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "The Python module needs nanobind: run '${Python_EXECUTABLE} -m pip install nanobind', "
                      "or configure with -DORTOLAN_PYTHON=OFF.")
endif()

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
# Symbols stay, for perf; a wheel is stripped when it is installed.
nanobind_add_module(_native NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN ortolan ${native_sources})
target_include_directories(_native PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(_native PRIVATE ortolan::ortolan Python::NumPy)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,noexecstack)
install(TARGETS _native LIBRARY DESTINATION ortolan COMPONENT python EXCLUDE_FROM_ALL)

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
