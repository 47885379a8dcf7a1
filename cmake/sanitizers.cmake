# Builds all of Ortolan's code with ORTOLAN_SANITIZER, which needs Clang. Instrumented code is slow to compile, so
# several settings here are for the time of the build.
if(ORTOLAN_SANITIZER STREQUAL address)
  # The same objects serve the tests and the fuzzers. A null pointer or a too small object is caught when it is used,
  # and tracing comparisons is of little help to a mutator that knows the format.
  set(sanitizer_flags -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=null,object-size,vptr,function
                      -fno-sanitize-coverage=trace-cmp,stack-depth)
  add_compile_definitions(ORTOLAN_ADDRESS_SANITIZER _GLIBCXX_ASSERTIONS)
elseif(ORTOLAN_SANITIZER STREQUAL thread)
  set(sanitizer_flags -fsanitize=thread)
else()
  message(FATAL_ERROR "ORTOLAN_SANITIZER is '${ORTOLAN_SANITIZER}'. Use 'address' or 'thread', or leave it empty.")
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -DNDEBUG -mllvm -fast-isel -mllvm -optimize-regalloc=0")
add_compile_options(${sanitizer_flags})
add_link_options(${sanitizer_flags} -Wno-unused-command-line-argument)
# Highway's own checks, which a sanitizer would turn on, call into its library.
add_compile_definitions(HWY_IS_DEBUG_BUILD=0)

# In unrolled tiles these checks are most of the code, and AddressSanitizer still sees every access.
function(ortolan_relax_vector_code target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    file(STRINGS "${source}" is_vector_code REGEX "foreach_target")
    if(is_vector_code)
      set_property(SOURCE "${source}" APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=alignment,pointer-overflow,bounds
                   -fno-sanitize-address-use-after-scope)
    endif()
  endforeach()
endfunction()
