# A toolchain file for Zig, which is Clang with the C and C++ libraries of Windows, macOS and musl.
#   ZIG         the program; by default that of the Python package ziglang
#   ZIG_TARGET  such as x86_64-windows-gnu; by default this machine, which has Windows or macOS

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG ZIG_TARGET)
if(NOT ZIG)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import ziglang; print(ziglang.__path__[0])"
                  OUTPUT_VARIABLE zig_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  find_program(ZIG zig PATHS "${zig_folder}" NO_DEFAULT_PATH REQUIRED)
endif()
if(NOT ZIG_TARGET AND Python_EXECUTABLE)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c
                  "import platform as p, sysconfig as s; print(s.get_platform() if p.system() == 'Windows' else p.machine())"
                  OUTPUT_VARIABLE python_machine OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT python_machine MATCHES "^(win-amd64|arm64)$")
    message(FATAL_ERROR "This Python is for ${python_machine}. Ortolan needs one for x86-64 on Windows, or arm64 on macOS.")
  endif()
endif()
if(NOT ZIG_TARGET AND CMAKE_HOST_WIN32)
  set(ZIG_TARGET x86_64-windows-gnu)
elseif(NOT ZIG_TARGET)
  set(ZIG_TARGET aarch64-macos.13.0)
endif()

if(CMAKE_HOST_SYSTEM_NAME STREQUAL Linux)
  string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR "${ZIG_TARGET}")
  if(ZIG_TARGET MATCHES windows)
    set(CMAKE_SYSTEM_NAME Windows)
  elseif(ZIG_TARGET MATCHES macos)
    set(CMAKE_SYSTEM_NAME Darwin)
    set(CMAKE_INSTALL_NAME_TOOL true CACHE FILEPATH "")  # CMake insists on one, which nothing here needs.
  else()
    set(CMAKE_SYSTEM_NAME Linux)
  endif()
endif()

# The oldest CPU, in Zig's own spelling.
set(zig_cpu x86_64_v2)
if(ZIG_TARGET MATCHES ^aarch64)
  set(zig_cpu apple_m1)
endif()
set(CMAKE_C_COMPILER "${ZIG}" cc -target ${ZIG_TARGET} -mcpu=${zig_cpu})
set(CMAKE_CXX_COMPILER "${ZIG}" c++ -target ${ZIG_TARGET} -mcpu=${zig_cpu})
foreach(language C CXX)
  # It would add debug information unasked.
  set(CMAKE_${language}_FLAGS_INIT -g0)
  set(CMAKE_${language}_ARCHIVE_CREATE "\"${ZIG}\" ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_APPEND "\"${ZIG}\" ar qs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_FINISH "")
endforeach()
# It strips as it links.
foreach(kind SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -s)
endforeach()
set(CMAKE_STRIP "" CACHE FILEPATH "")
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
