add_subdirectory(console)

quorate_library(management
  PUBLIC quorate_auth quorate_server prometheus-cpp::core
  PRIVATE ${XXHASH_LIBRARY} quorate_console quorate_tls Boost::url nlohmann_json::nlohmann_json Threads::Threads)
