# Checks what FILES include. OWN are their library's folders below ROOT, lowest first. PUBLIC and
# PRIVATE are the folders that its LIBRARIES offer. See quorate_library() in targets.cmake.

cmake_minimum_required(VERSION 3.25)

# Pairs of a header and the library that a target must link itself to use it. The queues and the
# cluster do not link quorate_fields, so they have to ask broker/message/ about a message.
set(confined "^rocksdb/" "RocksDB::" "^grpc" "gRPC::" "^boost/(asio|beast)" "Boost::"
             "^broker/(fields/|message/properties.h)" "quorate_fields")
set(impure "^(thread|mutex|future|condition_variable|fstream|filesystem|ctime|unistd.h|sys/.*|base/loop.h)$")

if(FRONT_END AND "${PUBLIC};${PRIVATE}" MATCHES "broker/(cluster|queue)")
  message(SEND_ERROR "a front end may reach ${CMAKE_MATCH_0} only through broker/session")
endif()

function(check_header file header)
  cmake_path(GET header PARENT_PATH folder)
  file(RELATIVE_PATH room ${ROOT} ${file})
  cmake_path(GET room PARENT_PATH room)
  list(FIND OWN "${room}" own_rank)
  list(FIND OWN "${folder}" rank)

  if(rank GREATER own_rank)
    message(SEND_ERROR "${file} includes ${header}, from a room above its own")
  elseif(rank GREATER -1 OR NOT folder OR NOT IS_DIRECTORY ${ROOT}/${folder} OR folder IN_LIST PUBLIC)
    # It is below this file, or not the project's.
  elseif(NOT folder IN_LIST PRIVATE)
    message(SEND_ERROR "${file} includes ${header}, from a layer that its library does not link")
  elseif(file MATCHES "\\.h$")
    message(SEND_ERROR "${file} includes ${header}, which only its library's .cc files may")
  endif()

  set(pairs ${confined})
  while(pairs AND rank EQUAL -1)
    list(POP_FRONT pairs pattern library)
    if(header MATCHES "${pattern}" AND NOT LIBRARIES MATCHES "${library}")
      message(SEND_ERROR "${file} includes ${header}, which is not for its layer")
    endif()
  endwhile()
endfunction()

foreach(file ${FILES})
  file(STRINGS ${file} lines REGEX "^#include |_clock::now")
  foreach(line IN LISTS lines)
    string(REGEX MATCH "^#include [<\"](.*)[>\"]" is_include "${line}")
    set(header "${CMAKE_MATCH_1}")
    if(PURE AND (NOT is_include OR header MATCHES "${impure}"))
      message(SEND_ERROR "${file} is in a pure layer, and may not have: ${line}")
    endif()
    if(is_include)
      check_header(${file} ${header})
    endif()
  endforeach()
endforeach()
