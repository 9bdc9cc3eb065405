#include "broker/cli/commands/recover.h"

#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/random_seed.h"
#include "broker/cli/commands/answers.h"
#include "broker/cli/commands/blocking_write.h"
#include "broker/cluster/recovery.h"
#include "storage/rocks/rocks_disk.h"

namespace quorate::cli {
namespace {

void Describe(const cluster::Recovery& plan, std::ostream& out) {
  out << "This makes " << plan.node_name
      << " the only member of a new cluster. It cannot be undone.\n\n"
      << "Members that will be forgotten: " << absl::StrJoin(plan.other_members, ", ") << "\n"
      << "  Their data directories must be emptied before they run again.\n";
  if (plan.from_cut) {
    out << "This is a backup of the whole cluster. Every durable queue returns as it was then.\n\n";
    return;
  }
  out << "Durable queues with a replica here: " << plan.kept_queues << "\n"
      << "  Whatever had not reached this node is lost: confirmed messages may be missing,\n"
      << "  acknowledged ones may return, and recent declarations and bindings may be undone.\n"
      << "Durable queues with no replica here, which lose every message: "
      << plan.emptied_queues.size() << "\n";
  for (const std::string& queue : plan.emptied_queues) {
    out << "  " << absl::Utf8SafeCEscape(queue) << "\n";
  }
  out << "\n";
}

}  // namespace

absl::Status Recover(const std::filesystem::path& data_directory, bool confirmed, std::istream& in,
                     std::ostream& out) {
  const auto disk = storage::OpenRocksDisk({.directory = data_directory, .create = false});
  if (!disk.ok()) return disk.status();
  auto plan = cluster::PlanRecovery(*(*disk)->View(), RandomSeed());
  if (!plan.ok()) return plan.status();
  const bool alone = plan->other_members.empty();
  if (alone && !plan->from_backup) {
    out << plan->node_name << " is already the only member of its cluster. Nothing was changed.\n";
    return absl::OkStatus();
  }
  if (!alone) Describe(*plan, out);
  out.flush();
  if (!alone && !confirmed &&
      !AskForYes("Go on only if the other members are gone for good. Type yes to recover: ", in,
                 out)) {
    return absl::CancelledError("nothing was changed. Answer yes, or add --yes");
  }

  WriteAndWait(**disk, std::move(plan->changes));
  out << "Recovered. Start it with: quorate serve --data-dir " << data_directory.string()
      << " --node-name " << plan->node_name << "\n";
  return absl::OkStatus();
}

}  // namespace quorate::cli
