#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/loop.h"
#include "broker/catalog/topology/topology.h"
#include "broker/management/definitions/definitions.h"
#include "proto/topology.pb.h"

namespace quorate::management {

struct ImportStep {
  // Its place in the file: "queues[3]".
  std::string place;
  proto::TopologyCommand command;
  // For a user whose password has yet to be hashed.
  std::optional<std::string> password;
  // For a limit on queues that is set now only if that raises it.
  bool only_makes_room = false;
  // For a queue whose `type` says quorum, which counts for nothing in RabbitMQ.
  bool claims_quorum = false;
  // For a file that is read at a node's start: what to record once this step is done.
  std::optional<proto::TopologyCommand::FileEntries> entries;
};

// Each step refers only to what earlier ones make, or the cluster has.
struct ImportPlan {
  std::vector<ImportStep> steps;
  ImportReport report;
};

// The error names the place of the first fault.
absl::StatusOr<ImportPlan> ReadDefinitions(std::string_view text, const ImportOptions& options);

// What an import works with.
struct ImportMeans {
  cluster::Gateway& gateway;
  auth::Authenticator& authenticator;
  Loop& background;
};

// Hashes the passwords of what was read, and tries its steps on a copy of the topology, in the
// background. `done` runs on the gateway's loop, with the steps that are needed. Thread-safe.
void RehearseImport(ImportPlan read, ImportOptions options, ImportMeans means,
                    absl::AnyInvocable<void(absl::StatusOr<ImportPlan>)> done);

// Carries out the steps, which have been rehearsed. Call it on the gateway's loop, where `done`
// runs later, unless the gateway's sender ends first. After an error, part may have been imported.
void ExecuteImport(ImportPlan plan, cluster::Gateway& gateway, cluster::TopologyAdmin& admin,
                   ImportCallback done);

// Tries the steps of an import on a copy of the topology.
class Rehearsal {
 public:
  explicit Rehearsal(const catalog::Topology& topology);
  // On a copy that has been made already. It also refuses what Topology::CheckAdmission() would.
  Rehearsal(catalog::Topology copy, size_t most_bytes);

  // Adds the step to the plan if it is needed, and to the report if it is skipped. Fails if the
  // cluster would refuse it.
  absl::Status Try(ImportStep step, ImportPlan& plan);
  // After the last step, reports what has become of the users that `before` has, and of policies.
  void Review(const catalog::Topology& before, ImportReport& report) const;
  // Then this looks at one more queue that the policies may endanger. Returns false if none is
  // left.
  bool ReviewQueue(ImportReport& report) { return policies_.Step(copy_, report.endangered_queues); }

  const catalog::Topology& topology() const { return copy_; }

 private:
  // Each gives the reason to skip the step, if there is one.
  std::optional<std::string> Prepare(proto::QueueDefinition& queue);
  std::optional<std::string> Prepare(proto::ExchangeDefinition& exchange);
  std::optional<std::string> Prepare(const proto::BindingDefinition& binding) const;
  // Returns false if the step is to be left out.
  bool PrepareFederation(proto::TopologyCommand& command, ImportReport& report) const;
  void KeepDefaultQueueType(proto::VhostDefinition& vhost) const;
  void ReviewUsers(const catalog::Topology& before, ImportReport& report) const;
  void ReviewPolicies(const std::string& vhost, ImportReport& report) const;
  bool RaisesQueueLimit(const proto::TopologyCommand::SetLimit& limit) const;
  proto::QueueAddress NewAddress();

  catalog::Topology copy_;
  std::optional<size_t> most_bytes_;
  PolicyTrial policies_;
  uint64_t addresses_ = 0;
  // The skipped queues and exchanges that do not exist: whether an exchange, virtual host and name.
  std::set<std::tuple<bool, std::string, std::string>> missing_;
  // Those that the file has policies for.
  std::set<std::string> policy_vhosts_;
  std::set<std::string> users_;
};

}  // namespace quorate::management
