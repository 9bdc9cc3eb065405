quorate_library(base
  PUBLIC absl::any_invocable absl::btree absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
         absl::status absl::statusor absl::str_format absl::strings
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog)
# The simulator has a log.cc of its own, which the linker takes instead.
set_source_files_properties(log.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
