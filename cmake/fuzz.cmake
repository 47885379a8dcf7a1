add_library(ortolan_fuzz_cases STATIC EXCLUDE_FROM_ALL fuzz/feeds.cpp fuzz/message.cpp fuzz/mutator.cpp)
target_link_libraries(ortolan_fuzz_cases PUBLIC ortolan_core)

add_executable(ortolan_compare_targets EXCLUDE_FROM_ALL fuzz/compare_targets.cpp)
target_link_libraries(ortolan_compare_targets PRIVATE ortolan_fuzz_cases)

# Without a sanitizer they are only compiled, which lets clang-tidy see them.
foreach(target load run)
  if(ORTOLAN_SANITIZER STREQUAL address)
    add_executable(ortolan_fuzz_${target} EXCLUDE_FROM_ALL fuzz/${target}.cpp fuzz/libfuzzer.cpp)
    target_link_options(ortolan_fuzz_${target} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(ortolan_fuzz_${target} OBJECT EXCLUDE_FROM_ALL fuzz/${target}.cpp fuzz/libfuzzer.cpp)
  endif()
  target_link_libraries(ortolan_fuzz_${target} PRIVATE ortolan_fuzz_cases)
endforeach()
