#include "broker/daemon/data_keeper.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <system_error>

#include "absl/status/statusor.h"
#include "base/log.h"
#include "broker/cluster/context/stored_state.h"
#include "storage/format.h"
#include "storage/rocks/data_directory.h"

namespace quorate::daemon {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<proto::Identity> IdentityIn(const fs::path& directory) {
  const auto disk = storage::OpenRocksDisk({.directory = directory, .create = false});
  if (!disk.ok()) return disk.status();
  return cluster::ReadIdentity(*(*disk)->View());
}

}  // namespace

bool DataKeeper::HasSetAside() const {
  std::error_code error;
  return fs::exists(storage::SetAsidePath(directory_), error);
}

absl::Status DataKeeper::SetAside(const absl::Status& verdict) const {
  const absl::StatusOr<storage::DataDirectory> directory = storage::DataDirectory::Open(
      directory_, /*create=*/false, [](const fs::path& /*store*/) { return absl::OkStatus(); });
  if (!directory.ok()) return directory.status();
  LogWarning(verdict.message(), ". This node joins anew, and keeps its data in ",
             storage::SetAsidePath(directory_).string(), " until the others have rebuilt it");
  return directory->SetStoreAside();
}

void DataKeeper::Tend(cluster::Node& node, storage::RocksDisk& disk) {
  // Until the cluster's version rises, the node may go back to the release before. After a failure
  // it tries again.
  disk.RaiseFormat(std::min<int>(node.ClusterVersion(), storage::kDataFormat)).IgnoreError();
  if (has_disposed_ || !node.ready()) return;
  has_disposed_ = !HasSetAside() || *is_replaced_;
  if (*is_replaced_) DisposeOfSetAside(disk);
  if (has_disposed_) return;
  node.Describe([is_replaced = is_replaced_](const cluster::ClusterStatus& status) {
    if (std::ranges::none_of(status.members, &cluster::MemberStatus::leaving)) *is_replaced = true;
  });
}

// A cluster that was made by `quorate recover` may lack what only this data has.
void DataKeeper::DisposeOfSetAside(storage::Disk& disk) const {
  const fs::path aside = storage::SetAsidePath(directory_);
  const absl::StatusOr<proto::Identity> before = IdentityIn(aside);
  const proto::Identity now = cluster::ReadIdentity(*disk.View()).value_or(proto::Identity());
  std::error_code error;
  if (before.ok() && before->cluster() == now.cluster()) {
    fs::remove_all(aside, error);
    LogInfo("this node has been rebuilt; deleting ", aside.string(), ": ", error.message());
    return;
  }
  const std::string kept = Text(aside.string(), "-", now.id());
  fs::rename(aside, kept, error);
  LogWarning("keeping ", error ? aside.string() : kept,
             ", since this node has not been rebuilt by the cluster that it came from. Delete it "
             "once no message is missing");
}

}  // namespace quorate::daemon
