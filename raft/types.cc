#include "raft/types.h"

#include "base/log.h"
#include "proto/raft.pb.h"

namespace quorate::raft {

absl::Status ValidateConfiguration(const Configuration& configuration) {
  if (configuration.voters.empty()) {
    return absl::InvalidArgumentError("a configuration needs a voter");
  }
  std::vector<MemberId> members = configuration.voters;
  members.insert(members.end(), configuration.learners.begin(), configuration.learners.end());
  std::ranges::sort(members);
  if (!members.front()) return absl::InvalidArgumentError("a configuration names member 0");
  if (const auto twice = std::ranges::adjacent_find(members); twice != members.end()) {
    return absl::InvalidArgumentError(Text("a configuration names member ", *twice, " twice"));
  }
  return absl::OkStatus();
}

SharedBytes EncodeConfiguration(const Configuration& configuration) {
  proto::RaftConfiguration encoded;
  for (const MemberId voter : configuration.voters) encoded.add_voters(voter.value());
  for (const MemberId learner : configuration.learners) encoded.add_learners(learner.value());
  encoded.set_version(configuration.version);
  return SharedBytes(encoded.SerializeAsString());
}

absl::StatusOr<Configuration> DecodeConfiguration(std::string_view data) {
  proto::RaftConfiguration encoded;
  if (!encoded.ParseFromArray(data.data(), static_cast<int>(data.size()))) {
    return absl::InvalidArgumentError("a configuration cannot be parsed");
  }
  Configuration configuration{.version = encoded.version()};
  for (const uint64_t voter : encoded.voters()) configuration.voters.emplace_back(voter);
  for (const uint64_t learner : encoded.learners()) configuration.learners.emplace_back(learner);
  if (absl::Status status = ValidateConfiguration(configuration); !status.ok()) return status;
  return configuration;
}

}  // namespace quorate::raft
