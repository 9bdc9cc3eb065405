#include "simulation/backup_checks.h"

#include <algorithm>
#include <utility>

#include "broker/cluster/backup/backups.h"
#include "broker/cluster/backup/verification.h"
#include "broker/cluster/recovery.h"
#include "broker/message/conversion.h"
#include "simulation/workload/client_host.h"
#include "storage/backup.h"

namespace quorate::simulation {
namespace {

constexpr size_t kMostBackupsAtOnce = 2;
constexpr size_t kMostBackups = 8;

struct ImageDisk final : cluster::OfflineDisk {
  std::shared_ptr<const storage::DiskView> View() override {
    return std::make_shared<storage::MemoryImage>(image);
  }
  absl::Status Write(storage::DiskBatch batch) override {
    image.Apply(batch);
    return absl::OkStatus();
  }

  storage::MemoryImage image;
};

}  // namespace

struct BackupChecks::Job {
  cluster::Backups* asked = nullptr;
  Micros began_at{};
  uint32_t cluster_version = 0;
  std::string id;
  Audit::BackupPromise promise;
  ImageDisk copy;
  // Where it is restored, out of the cluster's reach.
  std::unique_ptr<SimulatedNetwork> network;
  std::unique_ptr<Machine> machine;
};

BackupChecks::BackupChecks(World& world, const Scenario& scenario, Fleet& fleet, const Audit& audit)
    : world_(world),
      scenario_(scenario),
      fleet_(fleet),
      audit_(audit),
      is_taking_(scenario.has_backups) {
  if (!is_taking_) return;
  world.Every(scenario.faults_end_at / (2 * kMostBackups), [this] {
    if (is_taking_ && finished_.size() < kMostBackups && world_.OneIn(2)) Begin();
  });
}

BackupChecks::~BackupChecks() = default;

std::string BackupChecks::TakeAnother() {
  if (!wanted_since_) wanted_since_ = world_.now();
  if (std::ranges::any_of(finished_,
                          [&](const auto& job) { return job->began_at >= *wanted_since_; })) {
    return "";
  }
  Begin();
  return last_failure_;
}

void BackupChecks::Begin() {
  std::erase_if(running_, [](const std::weak_ptr<Job>& job) { return job.expired(); });
  const Machine& machine = *world_.Pick(fleet_.machines());
  if (running_.size() >= kMostBackupsAtOnce || !machine.IsResponsive()) return;
  const size_t loop = world_.Below(machine.client_hosts().size());
  const auto job = std::make_shared<Job>();
  job->asked = &machine.node()->backups(loop);
  job->began_at = world_.now();
  job->cluster_version = machine.node()->ClusterVersion();
  running_.push_back(job);
  LogInfo("a backup begins through ", machine.name());
  machine.client_hosts()[loop]->gateway().loop().Post([this, job] {
    job->asked->Begin([this, job](const absl::StatusOr<cluster::BegunBackup>& begun) {
      if (!begun.ok()) return OnFailed(begun.status());
      LogInfo("the backup from ", job->began_at / 1ms, " ms has its cut");
      job->id = begun->id;
      job->promise = audit_.PromiseOfBackup(job->began_at, job->cluster_version);
      ReadPage(job, 0);
    });
  });
}

void BackupChecks::ReadPage(const std::shared_ptr<Job>& job, uint64_t number) {
  job->asked->Read(job->id, number, [this, job, number](const absl::StatusOr<std::string>& page) {
    if (!page.ok()) return OnFailed(page.status());
    const absl::StatusOr<storage::BackupStep> step = storage::ParseBackupPage(*page);
    Require(step.status());
    job->copy.image.Apply(step->changes);
    if (!step->last) return ReadPage(job, number + 1);
    std::erase_if(running_, [&](const std::weak_ptr<Job>& each) { return each.lock() == job; });
    finished_.push_back(job);
  });
}

void BackupChecks::OnFailed(const absl::Status& cause) {
  last_failure_ = std::string(cause.message());
  LogInfo("a backup has failed: ", last_failure_);
  world_.Count("backups that failed");
}

void BackupChecks::Require(const absl::Status& status) const {
  if (!status.ok()) world_.Fail("a backup cannot be restored: ", status.ToString());
}

void BackupChecks::StartRestores() {
  for (const std::shared_ptr<Job>& job : finished_) {
    Require(cluster::FinishBackup(job->copy, [](uint64_t /*bytes*/) {}).status());
    const auto recovery = cluster::PlanRecovery(job->copy.image, world_.Random());
    Require(recovery.status());
    job->copy.image.Apply(recovery->changes);
    job->network = std::make_unique<SimulatedNetwork>(world_, scenario_.network_latency);
    job->machine = std::make_unique<Machine>(world_, scenario_, *job->network, recovery->node_name);
    Machine& machine = *job->machine;
    // The faults upgrade machines to a release beyond this one.
    machine.version = machine.newest_version = cluster::kSupportedVersion + 1;
    machine.disk().Replace(job->copy.image);
    machine.Start({{machine.name(), machine.port().address()}});
  }
}

std::string BackupChecks::FindUnreadyRestore() const {
  for (const std::shared_ptr<Job>& job : finished_) {
    if (job->machine != nullptr && !job->machine->node()->ready()) {
      return Text("that from ", job->began_at / 1ms, " ms is not ready");
    }
  }
  return "";
}

void BackupChecks::CheckRestores() {
  // The outboxes are sent again.
  world_.RunFor(500ms);
  for (const std::shared_ptr<Job>& job : finished_) {
    if (job->machine == nullptr) continue;
    while (!job->machine->node()->gateway(0).topology().FrozenQueues().empty()) world_.RunFor(10ms);
    for (const auto& [key, link] : job->machine->node()->gateway(0).topology().links()) {
      if (!link.paused()) world_.Fail("link ", key.name, " runs in a restored backup");
    }
    job->machine->Kill();
    audit_.CheckBackup(job->promise, ReadMessages(job->machine->disk().contents()));
    world_.Count("backups restored");
  }
}

std::vector<Audit::Restored> BackupChecks::ReadMessages(const storage::DiskView& view) const {
  catalog::Catalog catalog;
  Require(cluster::LoadStoredCatalog(view, catalog));
  std::vector<Audit::Restored> messages;
  for (const GroupId group : storage::ListGroups(view)) {
    if (group == kCatalogGroup) continue;
    const absl::StatusOr<cluster::StoredShard> shard = cluster::StoredShard::Load(view, group);
    Require(shard.status());
    for (const QueueId id : shard->QueuesWithMessages()) {
      const catalog::Queue* listed = catalog.topology().FindQueue({group, id});
      // The audit does not follow a crowd's messages.
      if (listed != nullptr && listed->vhost() != kVhost) continue;
      const QueueRef origin = listed != nullptr ? listed->origin() : QueueRef{group, id};
      Require(shard->Visit(view, id, [&](const message::Record& record, bool is_leaving) {
        message::ConversionScratch scratch;
        messages.push_back(
            {origin, std::string(message::AsAmqp091(record, scratch).body), is_leaving});
        return absl::OkStatus();
      }));
    }
  }
  return messages;
}

}  // namespace quorate::simulation
