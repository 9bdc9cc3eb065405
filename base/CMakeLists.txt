quorate_library(base
  PUBLIC absl::any_invocable absl::btree absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
         absl::status absl::statusor absl::str_format absl::strings
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog)
