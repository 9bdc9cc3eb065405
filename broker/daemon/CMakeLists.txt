quorate_library(daemon
  PUBLIC quorate_amqp091 quorate_amqp10 quorate_cli quorate_mqtt quorate_stomp quorate_storage_rocks quorate_stream
         Boost::headers
  PRIVATE Boost::url Threads::Threads)
target_compile_definitions(quorate_daemon PRIVATE QUORATE_VERSION="${PROJECT_VERSION}")

add_executable(quorate main.cc)
target_link_libraries(quorate PRIVATE quorate_daemon quorate_warnings)
