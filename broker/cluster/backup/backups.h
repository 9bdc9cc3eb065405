#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "base/lifetime.h"
#include "base/time.h"

namespace quorate::cluster {

class BackupSource;
class LoopHost;
struct PeerMessage;

struct BegunBackup {
  std::string id;
  // About how much its messages take.
  uint64_t bytes = 0;
};

// The backups that are taken through one loop. Each is a Cut, whose groups it fetches from their
// holders a page at a time. Use it only from that loop.
class Backups {
 public:
  using BeginCallback = absl::AnyInvocable<void(absl::StatusOr<BegunBackup>)>;
  using PageCallback = absl::AnyInvocable<void(absl::StatusOr<std::string>)>;

  static constexpr size_t kMost = 4;

  explicit Backups(LoopHost& host);
  ~Backups();

  // Fixes the moment that the backup shows, or fails within about 20 s.
  void Begin(BeginCallback done);
  // Pages are numbered from 0, and read once each, in turn. NotFound unless this is the next. After
  // any other error the backup has ended.
  void Read(const std::string& id, uint64_t page, PageCallback done);

  // A request for one of this loop's groups, or an answer to one of its own.
  void Handle(const PeerMessage& message);

 private:
  struct Backup;

  void Tick(const std::string& id);
  void NoticeOutcome(Backup& backup);
  void AskForPage(Backup& backup, Duration patience);
  void TakePage(Backup& backup, const PeerMessage& answer);
  void GivePage(Backup& backup, std::string page);
  void FailRead(Backup& backup, std::string_view cause);
  std::unique_ptr<Backup> End(Backup& backup);

  LoopHost& host_;
  const std::unique_ptr<BackupSource> source_;
  std::map<std::string, std::unique_ptr<Backup>> open_;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
