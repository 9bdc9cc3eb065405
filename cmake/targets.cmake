# GCC spends a sixth of its time collecting garbage from a heap that a joined file soon outgrows.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=524288>)

add_library(quorate_warnings INTERFACE)
# Joined files make GCC take a source for a header, and warn of its anonymous namespace.
target_compile_options(quorate_warnings INTERFACE
  -Wall -Wextra -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers -Wno-subobject-linkage -Werror)
# A failed CHECK names its file without the checkout, so that two checkouts share ccache too.
target_compile_options(quorate_warnings INTERFACE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
# The generic tuning clears a message's record with `rep stos`, which takes longer than reading it.
# This one uses only instructions that every x86-64 processor has.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(quorate_warnings INTERFACE -mtune=skylake)
endif()

# Compiles the sources of each folder as one file. Most of a compiler's time goes to the headers and
# templates that they share, so this is several times faster. See docs/development.md.
function(quorate_join_by_folder target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${QUORATE_JOIN_SOURCES} UNITY_BUILD_MODE GROUP)
endfunction()

# Sets `result` to the project's folders whose headers `libraries` offer.
function(quorate_offered_folders result target libraries)
  set(folders)
  list(FILTER libraries INCLUDE REGEX "^quorate_")
  foreach(library ${libraries})
    if(NOT TARGET ${library})
      message(FATAL_ERROR "${target} links ${library}, which is not in a layer below it")
    endif()
    get_property(offered TARGET ${library} PROPERTY QUORATE_FOLDERS)
    list(APPEND folders ${offered})
  endforeach()
  list(REMOVE_DUPLICATES folders)
  set(${result} ${folders} PARENT_SCOPE)
endfunction()

# Makes the library `quorate_<name>` from the current folder's sources, and the test program
# `<name>_test` from its *_test.cc files and its folder testing/. Its build fails if a file
# includes what its layer may not:
#
#   ROOMS      its subfolders, lowest first. Each may use those before it, and the folder itself all.
#   PUBLIC     libraries that any of its files may use, and so those of its users too.
#   PRIVATE    libraries that only its .cc files may use.
#   PURE       it may use no thread, file, socket or clock.
#   FRONT_END  it reaches the cluster and the queues only through the session layer.
function(quorate_library name)
  cmake_parse_arguments(ARG "PURE;FRONT_END" "" "ROOMS;PUBLIC;PRIVATE;TEST" ${ARGN})
  set(target quorate_${name})
  file(RELATIVE_PATH home ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  list(TRANSFORM ARG_ROOMS PREPEND ${home}/ OUTPUT_VARIABLE own)
  list(APPEND own ${home})

  list(TRANSFORM own REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/\\1/*.[ch]*" OUTPUT_VARIABLE patterns)
  file(GLOB files CONFIGURE_DEPENDS ${patterns})
  list(FILTER files INCLUDE REGEX "\\.(h|cc)$")
  set(tests ${files})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER files EXCLUDE REGEX "(_test|/main)\\.cc$")

  add_library(${target} STATIC ${files})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE} quorate_warnings)
  quorate_join_by_folder(${target})

  quorate_offered_folders(public ${target} "${ARG_PUBLIC}")
  quorate_offered_folders(private ${target} "${ARG_PRIVATE}")
  set_property(TARGET ${target} PROPERTY QUORATE_FOLDERS ${own} ${home}/testing ${public})
  set(script ${PROJECT_SOURCE_DIR}/cmake/check_layering.cmake)
  add_custom_command(OUTPUT layering.stamp
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DPURE=${ARG_PURE} -DFRONT_END=${ARG_FRONT_END}
            "-DOWN=${own}" "-DPUBLIC=${public}" "-DPRIVATE=${private}"
            "-DLIBRARIES=${ARG_PUBLIC};${ARG_PRIVATE}" "-DFILES=${files}" -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch layering.stamp
    DEPENDS ${files} ${script}
    COMMENT "Checking the layering of ${target}"
    VERBATIM)
  target_sources(${target} PRIVATE layering.stamp)

  if(BUILD_TESTING AND tests)
    if(NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/testing/CMakeLists.txt)
      file(GLOB helpers CONFIGURE_DEPENDS testing/*.cc)
    endif()
    add_executable(${name}_test ${tests} ${helpers})
    # Optimising test bodies costs more time than it saves.
    target_compile_options(${name}_test PRIVATE -O0)
    target_link_libraries(${name}_test PRIVATE ${target} ${ARG_TEST} GTest::gmock_main quorate_warnings)
    quorate_join_by_folder(${name}_test)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
endfunction()
