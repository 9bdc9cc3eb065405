quorate_library(management
  PUBLIC quorate_base
  PRIVATE Boost::headers nlohmann_json::nlohmann_json Threads::Threads)
