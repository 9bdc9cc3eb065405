# Checks what FILES include. FOLDERS, below ROOT, and LIBRARIES are what their target links.

cmake_minimum_required(VERSION 3.25)

# Pairs of a header and the library that a target must link itself to use it.
set(confined "^rocksdb/" "RocksDB::" "^grpc" "gRPC::" "^boost/(asio|beast)" "Boost::")
set(impure "^(thread|mutex|future|condition_variable|fstream|filesystem|ctime|unistd.h|sys/.*|base/loop.h)$")

foreach(file ${FILES})
  file(STRINGS ${file} lines REGEX "^#include |_clock::now")
  foreach(line IN LISTS lines)
    string(REGEX MATCH "^#include [<\"](.*)[>\"]" is_include "${line}")
    set(header "${CMAKE_MATCH_1}")
    if(PURE AND (NOT is_include OR header MATCHES "${impure}"))
      message(SEND_ERROR "${file} is in a pure layer, and may not have: ${line}")
    endif()

    get_filename_component(folder "${header}" DIRECTORY)
    if(folder AND IS_DIRECTORY ${ROOT}/${folder} AND NOT folder IN_LIST FOLDERS)
      message(SEND_ERROR "${file} includes ${header}, from a layer that its library does not link")
    endif()

    set(pairs ${confined})
    while(pairs)
      list(POP_FRONT pairs pattern library)
      if(header MATCHES "${pattern}" AND NOT LIBRARIES MATCHES "${library}")
        message(SEND_ERROR "${file} includes ${header}, which is not for its layer")
      endif()
    endwhile()
  endforeach()
endforeach()
