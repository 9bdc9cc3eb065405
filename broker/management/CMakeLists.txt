add_subdirectory(console)

quorate_library(management
  ROOMS json http monitoring definitions routes
  PUBLIC quorate_amqp091 quorate_cluster quorate_fields quorate_links quorate_session prometheus-cpp::core
  PRIVATE ${XXHASH_LIBRARY} quorate_console OpenSSL::Crypto absl::time Boost::url nlohmann_json::nlohmann_json Threads::Threads)
