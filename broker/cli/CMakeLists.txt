quorate_library(cli
  ROOMS settings commands migration rabbitmqctl
  PUBLIC quorate_amqp091 quorate_mqtt quorate_stomp quorate_stream quorate_fields quorate_management
         quorate_raft_grpc
  PRIVATE quorate_links quorate_storage_rocks absl::time Boost::url CLI11::CLI11 nlohmann_json::nlohmann_json
          Threads::Threads tomlplusplus::tomlplusplus)
target_compile_definitions(quorate_cli PRIVATE QUORATE_VERSION="${PROJECT_VERSION}")
