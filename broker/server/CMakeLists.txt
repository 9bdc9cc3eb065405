quorate_library(server
  PUBLIC quorate_amqp quorate_auth quorate_catalog quorate_cluster quorate_queue quorate_tls
  PRIVATE Boost::headers Threads::Threads)
set_source_files_properties(handshake.cc PROPERTIES
  COMPILE_DEFINITIONS QUORATE_VERSION="${PROJECT_VERSION}")
