# Makes sure that check_layering.cmake refuses each kind of mistake, and nothing else.

cmake_minimum_required(VERSION 3.25)

set(root ${CMAKE_CURRENT_BINARY_DIR}/layering_sample)
foreach(folder base lib/low lib/high hidden other broker/fields)
  file(MAKE_DIRECTORY ${root}/${folder})
endforeach()

# Further arguments are further definitions for the check.
function(expect file line complaint)
  file(WRITE ${root}/${file} "${line}\n")
  execute_process(
    COMMAND ${CMAKE_COMMAND} -DROOT=${root} -DPURE=TRUE "-DOWN=lib/low;lib/high;lib"
            "-DPUBLIC=base;broker/fields" -DPRIVATE=hidden -DLIBRARIES=gRPC::grpc++ -DFILES=${root}/${file}
            ${ARGN} -P ${CMAKE_CURRENT_LIST_DIR}/check_layering.cmake
    ERROR_VARIABLE said)
  string(REGEX REPLACE "[ \n]+" " " said "${said}")
  if(NOT said MATCHES "${complaint}")
    message(SEND_ERROR "for '${line}' in ${file}, expected '${complaint}' and got '${said}'")
  endif()
endfunction()

expect(lib/a.h "#include \"base/ids.h\"" "^$")
expect(lib/a.h "#include <grpcpp/grpcpp.h>" "^$")
expect(lib/a.h "#include \"other/a.h\"" "does not link")
expect(lib/a.cc "#include \"hidden/a.h\"" "^$")
expect(lib/a.h "#include \"hidden/a.h\"" "only its library's .cc files")
expect(lib/high/a.h "#include \"lib/low/a.h\"" "^$")
expect(lib/low/a.cc "#include \"lib/high/a.h\"" "a room above")
expect(lib/high/a.cc "#include \"lib/a.h\"" "a room above")
expect(lib/a.h "#include <rocksdb/db.h>" "not for its layer")
expect(lib/a.h "#include \"broker/fields/field_table.h\"" "not for its layer")
expect(lib/a.h "#include <thread>" "pure layer")
expect(lib/a.h "auto now = std::chrono::steady_clock::now()" "pure layer")
expect(lib/a.h "" "^$" -DFRONT_END=TRUE)
expect(lib/a.h "" "only through broker/session" -DFRONT_END=TRUE -DPRIVATE=broker/cluster/client)
