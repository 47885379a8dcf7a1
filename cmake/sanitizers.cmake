# Flags for all of Ortolan's code under ORTOLAN_SANITIZER, which needs Clang.
if(ORTOLAN_SANITIZER STREQUAL address)
  # The same objects serve the tests and the fuzzers. Tracing comparisons is of little use to a mutator that knows the
  # format, and slows every loop.
  set(sanitizer_flags -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr,function
                      -fno-sanitize-coverage=trace-cmp,stack-depth)
  add_compile_definitions(ORTOLAN_ADDRESS_SANITIZER _GLIBCXX_ASSERTIONS)
elseif(ORTOLAN_SANITIZER STREQUAL thread)
  set(sanitizer_flags -fsanitize=thread)
else()
  message(FATAL_ERROR "ORTOLAN_SANITIZER is '${ORTOLAN_SANITIZER}'. Use 'address' or 'thread', or leave it empty.")
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -DNDEBUG")
add_compile_options(${sanitizer_flags})
add_link_options(${sanitizer_flags})
# Highway's own checks, which a sanitizer would turn on, call into its library.
add_compile_definitions(HWY_IS_DEBUG_BUILD=0)

# Such a build is seldom in the compiler cache, and these are a third of its time.
set(common_headers <algorithm> <array> <chrono> <cmath> <map> <memory> <optional> <span> <string> <unordered_map>
                   <variant> <vector>)
