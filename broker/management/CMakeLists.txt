quorate_library(management
  PUBLIC quorate_auth quorate_server
  PRIVATE quorate_tls Boost::url nlohmann_json::nlohmann_json Threads::Threads)
