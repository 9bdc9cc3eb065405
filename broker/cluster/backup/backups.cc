#include "broker/cluster/backup/backups.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/backup/backup_source.h"
#include "broker/cluster/backup/cut.h"
#include "broker/cluster/shard/loop_host.h"
#include "storage/backup.h"

namespace quorate::cluster {
namespace {

using proto::BackupMessage;

constexpr Duration kKeepPeriod{5000};
// It doubles with each repeat, since a slow link may still carry the page.
constexpr Duration kFirstPagePatience{3000};
constexpr Duration kPageLimit{45'000};

}  // namespace

struct Backups::Backup {
  std::string id;
  Cut cut;
  // Set until the cut has an outcome.
  BeginCallback on_begun;
  // Set while a page is being read.
  PageCallback on_page;
  uint64_t next_page = 0;
  // In the first part that the cut has left.
  std::string position;
  Instant used_at;
  Instant asked_at;
  // Zero unless a holder's answer is awaited.
  Duration patience{};
  Metronome keeping{kKeepPeriod};
  Lifetime lifetime;
};

Backups::Backups(LoopHost& host) : host_(host), source_(std::make_unique<BackupSource>(host)) {}

Backups::~Backups() = default;

void Backups::Begin(BeginCallback done) {
  if (open_.size() >= kMost) {
    return done(
        absl::UnavailableError(Text("this node already has ", kMost, " backups in progress")));
  }
  const std::string id = Text(absl::Hex(host_.context().random()));
  // NOLINTNEXTLINE(modernize-make-unique): it is an aggregate, which cannot be moved.
  open_[id].reset(new Backup{id, {host_.context(), host_.gateway().leaders()}, std::move(done)});
  Tick(id);
}

void Backups::Tick(const std::string& id) {
  const auto found = open_.find(id);
  if (found == open_.end()) return;
  Backup& backup = *found->second;
  Loop& loop = host_.context().loop;
  loop.PostAfter(kTickPeriod, lifetime_.Guard([this, id] { Tick(id); }));
  if (!backup.cut.outcome()) {
    backup.cut.Tick();
    return NoticeOutcome(backup);
  }
  const Instant now = loop.Now();
  if (backup.keeping.Beats(now)) backup.cut.SendToAll(BackupMessage::KEEP);
  if (backup.patience == Duration::zero()) {
    if (!backup.on_page && now - backup.used_at > BackupSource::kIdleLimit) End(backup);
  } else if (now - backup.used_at > kPageLimit) {
    FailRead(backup, "it does not answer");
  } else if (now - backup.asked_at > backup.patience) {
    AskForPage(backup, 2 * backup.patience);
  }
}

void Backups::NoticeOutcome(Backup& backup) {
  if (!backup.cut.outcome()) return;
  BeginCallback done = std::exchange(backup.on_begun, nullptr);
  if (const absl::Status outcome = *backup.cut.outcome(); !outcome.ok()) {
    End(backup);
    return done(outcome);
  }
  backup.used_at = host_.context().loop.Now();
  BegunBackup begun{backup.id};
  for (const auto& [group, part] : backup.cut.parts()) begun.bytes += part.bytes;
  done(std::move(begun));
}

void Backups::Handle(const PeerMessage& message) {
  if (message.envelope.has_group()) return source_->Handle(message);
  const auto found = std::ranges::find_if(open_, [&](const auto& entry) {
    return entry.second->cut.id() == message.envelope.backup().cut();
  });
  if (found == open_.end()) return;
  Backup& backup = *found->second;
  if (backup.cut.outcome()) return TakePage(backup, message);
  backup.cut.Handle(message);
  NoticeOutcome(backup);
}

void Backups::Read(const std::string& id, uint64_t page, PageCallback done) {
  const auto found = open_.find(id);
  if (found == open_.end() || !found->second->cut.outcome() || found->second->on_page ||
      found->second->next_page != page) {
    return done(absl::NotFoundError(
        "the backup has ended, or belongs to another node, or that page is not its next. Begin "
        "again, on the address of one node"));
  }
  Backup& backup = *found->second;
  backup.used_at = host_.context().loop.Now();
  if (backup.cut.parts().empty()) {
    End(backup);
    return done(storage::EncodeBackupPage({}, /*last=*/true));
  }
  backup.on_page = std::move(done);
  if (page > 0) return AskForPage(backup, kFirstPagePatience);
  // The restored node is this one.
  host_.context().Read(
      backup.lifetime,
      [](const storage::DiskView& view) {
        return storage::EncodeBackupPage(storage::CopyNodeRecords(view), /*last=*/false);
      },
      [this, &backup](std::string records) { GivePage(backup, std::move(records)); });
}

void Backups::AskForPage(Backup& backup, Duration patience) {
  backup.asked_at = host_.context().loop.Now();
  backup.patience = patience;
  backup.cut.Send(backup.cut.parts().begin()->first, BackupMessage::READ, backup.position);
}

void Backups::TakePage(Backup& backup, const PeerMessage& answer) {
  const BackupMessage& fields = answer.envelope.backup();
  const GroupId group(fields.group());
  if (backup.patience == Duration::zero() || fields.step() != BackupMessage::READ ||
      group != backup.cut.parts().begin()->first || fields.position() != backup.position) {
    return;
  }
  if (answer.payloads.empty()) return FailRead(backup, fields.refusal());
  backup.position = fields.next_position();
  if (backup.position.empty()) backup.cut.Release(group);
  GivePage(backup, std::string(answer.payloads.front().view()));
}

void Backups::GivePage(Backup& backup, std::string page) {
  ++backup.next_page;
  backup.patience = {};
  backup.used_at = host_.context().loop.Now();
  std::exchange(backup.on_page, nullptr)(std::move(page));
}

void Backups::FailRead(Backup& backup, std::string_view cause) {
  const auto& [group, part] = *backup.cut.parts().begin();
  const absl::Status failure = absl::UnavailableError(
      Text("cannot read ", catalog::NameOf(group), " from ",
           catalog::NameOf(host_.context().roster(), part.holder), ": ", cause));
  End(backup)->on_page(failure);
}

std::unique_ptr<Backups::Backup> Backups::End(Backup& backup) {
  backup.cut.SendToAll(BackupMessage::RELEASE);
  return std::move(open_.extract(backup.id).mapped());
}

}  // namespace quorate::cluster
