if(NOT BUILD_TESTING)
  return()
endif()

quorate_library(fuzzing
  PUBLIC quorate_amqp10 quorate_fields quorate_links quorate_management quorate_mqtt quorate_raft_grpc
         quorate_stomp quorate_stream)
set_tests_properties(fuzzing PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# Every build compiles it, but only Clang has the libFuzzer to link it with.
add_library(fuzz_main OBJECT main.cc)
target_link_libraries(fuzz_main PUBLIC quorate_fuzzing PRIVATE quorate_warnings)
if(QUORATE_FUZZ)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_main)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
