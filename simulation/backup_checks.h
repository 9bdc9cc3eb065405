#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "simulation/fleet.h"
#include "simulation/workload/audit.h"

namespace quorate::simulation {

// Takes backups through any node while the faults strike. At the end it restores each finished one
// on a machine of its own, and has the audit check what that holds.
class BackupChecks {
 public:
  BackupChecks(World& world, const Scenario& scenario, Fleet& fleet, const Audit& audit);
  ~BackupChecks();

  void Stop() { is_taking_ = false; }
  // Keeps taking backups. Empty once one that began after the first call has finished.
  std::string TakeAnother();

  void StartRestores();
  // Describes one that does not serve yet; empty if there is none.
  std::string FindUnreadyRestore() const;
  // It runs the world meanwhile.
  void CheckRestores();

 private:
  struct Job;

  void Begin();
  void ReadPage(const std::shared_ptr<Job>& job, uint64_t number);
  void OnFailed(const absl::Status& cause);
  void Require(const absl::Status& status) const;
  std::vector<Audit::Restored> ReadMessages(const storage::DiskView& view) const;

  World& world_;
  const Scenario& scenario_;
  Fleet& fleet_;
  const Audit& audit_;
  bool is_taking_;
  // A job ends with the process that it asks.
  std::vector<std::weak_ptr<Job>> running_;
  std::vector<std::shared_ptr<Job>> finished_;
  std::optional<Micros> wanted_since_;
  std::string last_failure_ = "none has ended";
};

}  // namespace quorate::simulation
