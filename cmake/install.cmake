# The libraries for C and C++ programs, and what finds them. Both are made from the objects of ortolan_core.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The C interface never breaks, so the SONAME never changes. The C++ one keeps its ABI within a minor release.
set(soname_version 0)
set(cxx_abi ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set(version_script "${PROJECT_BINARY_DIR}/ortolan.map")
configure_file(cmake/ortolan.map.in "${version_script}" @ONLY)

add_library(ortolan_shared SHARED $<TARGET_OBJECTS:ortolan_core>)
add_library(ortolan::shared ALIAS ortolan_shared)
target_link_libraries(ortolan_shared PRIVATE ortolan_dependencies)
ortolan_link_as_library(ortolan_shared "${version_script}")
set_target_properties(ortolan_shared PROPERTIES EXPORT_NAME shared VERSION ${PROJECT_VERSION} SOVERSION ${soname_version})

add_library(ortolan_static STATIC $<TARGET_OBJECTS:ortolan_core>)
set_target_properties(ortolan_static PROPERTIES EXPORT_NAME ortolan)
foreach(library IN LISTS ortolan_downloaded_libraries)
  target_sources(ortolan_static PRIVATE $<TARGET_OBJECTS:${library}>)
endforeach()
# What a program links beside the archive.
set(static_flags ${ortolan_system_link_flags} -pthread)
# A C compiler does not add the C++ library by itself.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
list(TRANSFORM cxx_runtime PREPEND -l)
list(APPEND static_flags ${cxx_runtime})
list(REMOVE_DUPLICATES static_flags)
target_link_libraries(ortolan_static INTERFACE ${static_flags})

foreach(library ortolan_shared ortolan_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME ortolan LINKER_LANGUAGE CXX)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${library} INTERFACE cxx_std_20)
endforeach()

install(TARGETS ortolan_shared ortolan_static EXPORT Ortolan INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/ortolan TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
ortolan_install_licences("${CMAKE_INSTALL_DOCDIR}")

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/Ortolan")
install(EXPORT Ortolan NAMESPACE ortolan:: FILE OrtolanTargets.cmake DESTINATION "${package_folder}")
file(CONFIGURE OUTPUT OrtolanConfig.cmake CONTENT "include(\"\${CMAKE_CURRENT_LIST_DIR}/OrtolanTargets.cmake\")\n" @ONLY)
write_basic_package_version_file(OrtolanConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/OrtolanConfig.cmake" "${PROJECT_BINARY_DIR}/OrtolanConfigVersion.cmake"
        DESTINATION "${package_folder}")

# The file finds the headers from its own place, so that the installed tree can move.
file(RELATIVE_PATH library_to_headers "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN static_flags " " static_flags)
configure_file(cmake/ortolan.pc.in ortolan.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/ortolan.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
