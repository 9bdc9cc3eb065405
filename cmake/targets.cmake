add_library(quorate_warnings INTERFACE)
target_compile_options(quorate_warnings INTERFACE
  -Wall -Wextra -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers -Werror)

# Makes the library `quorate_<name>` from the current folder's sources, and the test program
# `<name>_test` from its *_test.cc files.
function(quorate_library name)
  cmake_parse_arguments(ARG "" "" "PUBLIC;PRIVATE;TEST" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cc$")

  add_library(quorate_${name} STATIC ${sources})
  target_include_directories(quorate_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(quorate_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE} quorate_warnings)

  if(BUILD_TESTING AND tests)
    add_executable(${name}_test ${tests})
    # Optimising test bodies costs more time than it saves.
    target_compile_options(${name}_test PRIVATE -O0)
    target_link_libraries(${name}_test PRIVATE quorate_${name} ${ARG_TEST} GTest::gmock_main quorate_warnings)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
endfunction()
