add_library(quorate_warnings INTERFACE)
target_compile_options(quorate_warnings INTERFACE
  -Wall -Wextra -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers -Werror)

# Fails the build of `target` if one of `files` includes what the libraries that it links do not offer.
function(quorate_check_layering target pure libraries files)
  file(RELATIVE_PATH folders ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  foreach(library ${libraries})
    if(NOT library MATCHES "^quorate_")
      continue()
    endif()
    if(NOT TARGET ${library})
      message(FATAL_ERROR "${target} links ${library}, which is not in a layer below it")
    endif()
    get_property(offered TARGET ${library} PROPERTY QUORATE_FOLDERS)
    list(APPEND folders ${offered})
  endforeach()
  list(REMOVE_DUPLICATES folders)
  set_property(TARGET ${target} PROPERTY QUORATE_FOLDERS ${folders})

  set(script ${PROJECT_SOURCE_DIR}/cmake/check_layering.cmake)
  add_custom_command(OUTPUT layering.stamp
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DPURE=${pure} "-DFOLDERS=${folders}"
            "-DLIBRARIES=${libraries}" "-DFILES=${files}" -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch layering.stamp
    DEPENDS ${files} ${script}
    COMMENT "Checking the layering of ${target}"
    VERBATIM)
  target_sources(${target} PRIVATE layering.stamp)
endfunction()

# Makes the library `quorate_<name>` from the current folder's sources, and the test program
# `<name>_test` from its *_test.cc files. A PURE library may use no thread, file, socket or clock.
function(quorate_library name)
  cmake_parse_arguments(ARG "PURE" "" "PUBLIC;PRIVATE;TEST" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  file(GLOB headers CONFIGURE_DEPENDS *.h)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cc$")

  add_library(quorate_${name} STATIC ${sources})
  target_include_directories(quorate_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(quorate_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE} quorate_warnings)
  quorate_check_layering(quorate_${name} ${ARG_PURE} "${ARG_PUBLIC};${ARG_PRIVATE}" "${sources};${headers}")

  if(BUILD_TESTING AND tests)
    add_executable(${name}_test ${tests})
    # Optimising test bodies costs more time than it saves.
    target_compile_options(${name}_test PRIVATE -O0)
    target_link_libraries(${name}_test PRIVATE quorate_${name} ${ARG_TEST} GTest::gmock_main quorate_warnings)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
endfunction()
