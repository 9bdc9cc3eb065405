#include "broker/management/routes/backups.h"

#include <utility>

#include "storage/backup.h"

namespace quorate::management {
namespace {

constexpr size_t kPageBytes = 4 << 20;

}  // namespace

struct Backups::Backup {
  storage::BackupReader reader;
  uint64_t next_page = 0;
};

bool Backups::Begin(const std::string& id) {
  if (open_.size() >= kMost) return false;
  AwaitRead(id, std::make_shared<Backup>(Backup{storage::BackupReader(disk_.View())}));
  return true;
}

void Backups::AwaitRead(const std::string& id, std::shared_ptr<Backup> backup) {
  loop_.PostAfter(kIdleLimit, [this, id, page = backup->next_page] {
    const auto found = open_.find(id);
    if (found != open_.end() && found->second && found->second->next_page == page) {
      open_.erase(found);
    }
  });
  open_[id] = std::move(backup);
}

bool Backups::Read(const std::string& id, uint64_t page,
                   absl::AnyInvocable<void(std::string)> done) {
  const auto found = open_.find(id);
  if (found == open_.end() || !found->second || found->second->next_page != page) return false;
  disk_.Offload([this, id, backup = std::move(found->second), done = std::move(done)]() mutable {
    std::string bytes = backup->reader.NextPage(kPageBytes);
    ++backup->next_page;
    loop_.Post([this, id, backup = std::move(backup), bytes = std::move(bytes),
                done = std::move(done)]() mutable {
      if (backup->reader.finished()) {
        open_.erase(id);
      } else {
        AwaitRead(id, std::move(backup));
      }
      done(std::move(bytes));
    });
  });
  return true;
}

}  // namespace quorate::management
