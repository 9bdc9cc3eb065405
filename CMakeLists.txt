cmake_minimum_required(VERSION 3.25)
project(quorate VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

option(QUORATE_JOIN_SOURCES "Compile the sources of each folder as one file" ON)

include(CTest)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# Each folder may use only those above it.
foreach(folder
    base
    proto
    raft
    storage
    broker/fields
    broker/message
    broker/auth
    broker/routing
    broker/catalog
    broker/queue
    broker/cluster
    broker/net
    broker/session
    broker/amqp091
    broker/amqp10
    broker/stream
    broker/mqtt
    broker/stomp
    broker/links
    broker/management
    broker/cli
    broker/daemon
    simulation
    fuzzing
    benchmarks
    cluster-tests)
  add_subdirectory(${folder})
endforeach()
add_test(NAME layering COMMAND ${CMAKE_COMMAND} -P ${PROJECT_SOURCE_DIR}/cmake/layering_test.cmake)

include(cmake/packaging.cmake)
