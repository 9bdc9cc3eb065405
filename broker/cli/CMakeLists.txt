quorate_library(cli
  PUBLIC quorate_base quorate_tls
  PRIVATE quorate_cluster quorate_management quorate_raft_grpc quorate_server quorate_storage_rocks
          absl::time Boost::url CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads tomlplusplus::tomlplusplus)

add_executable(quorate main.cc)
set_source_files_properties(main.cc serve.cc PROPERTIES
  COMPILE_DEFINITIONS QUORATE_VERSION="${PROJECT_VERSION}")
target_link_libraries(quorate PRIVATE quorate_cli CLI11::CLI11 quorate_warnings)
