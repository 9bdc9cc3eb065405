# Makes sure that check_layering.cmake refuses each kind of mistake, and nothing else.

cmake_minimum_required(VERSION 3.25)

function(expect line complaint)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/layering_sample.h)
  file(WRITE ${file} "${line}\n")
  execute_process(
    COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_LIST_DIR}/.. -DPURE=TRUE -DFOLDERS=base
            -DLIBRARIES=gRPC::grpc++ -DFILES=${file} -P ${CMAKE_CURRENT_LIST_DIR}/check_layering.cmake
    ERROR_VARIABLE said)
  string(REGEX REPLACE "[ \n]+" " " said "${said}")
  if(NOT said MATCHES "${complaint}")
    message(SEND_ERROR "for '${line}', expected '${complaint}' and got '${said}'")
  endif()
endfunction()

expect("#include \"base/ids.h\"" "^$")
expect("#include <grpcpp/grpcpp.h>" "^$")
expect("#include \"broker/server/socket.h\"" "does not link")
expect("#include <rocksdb/db.h>" "not for its layer")
expect("#include <thread>" "pure layer")
expect("auto now = std::chrono::steady_clock::now()" "pure layer")
