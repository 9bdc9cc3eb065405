#include "raft/log.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/log.h"

namespace quorate::raft {
namespace {

absl::Status Damaged(std::string_view why) {
  return absl::DataLossError(Text("the stored Raft log is damaged: ", why));
}

}  // namespace

absl::StatusOr<EntryLog> EntryLog::Restore(StoredState stored) {
  if (const absl::Status status = ValidateConfiguration(stored.configuration); !status.ok()) {
    return Damaged(FromAbsl(status.message()));
  }
  if (stored.applied < stored.base.index) return Damaged("it starts after the checkpoint");

  EntryLog log;
  log.base_ = log.last_ = stored.base;
  Index previous_first;
  for (const TermRun& run : stored.terms) {
    if (run.first > stored.applied || stored.applied == stored.base.index) break;
    if (run.first <= previous_first || run.term < log.last_.term) {
      return Damaged("its terms are out of order");
    }
    log.terms_.push_back(run);
    log.last_.term = run.term;
    previous_first = run.first;
  }
  if (stored.applied > stored.base.index &&
      (log.terms_.empty() || log.terms_.front().first > stored.base.index + 1)) {
    return Damaged(Text("entry ", stored.base.index + 1, " is missing"));
  }
  log.last_.index = log.commit_ = log.applied_ = stored.applied;
  log.configurations_.push_back({stored.applied, std::move(stored.configuration)});

  for (Entry& entry : stored.entries) {
    if (entry.index != log.last_.index + 1) {
      return Damaged(Text("entry ", log.last_.index + 1, " is missing"));
    }
    if (entry.term < log.last_.term) return Damaged("its terms are out of order");
    if (entry.kind == EntryKind::kConfiguration && !DecodeConfiguration(entry.data.view()).ok()) {
      return Damaged(Text("entry ", entry.index, " is not a valid configuration"));
    }
    log.Put(std::move(entry));
  }
  log.written_ = log.durable_ = log.last_.index;
  log.CheckInvariants();
  return log;
}

void EntryLog::CheckInvariants() const {
  CHECK(base_.index <= applied_ && applied_ <= commit_ && commit_ <= last_.index);
  CHECK(durable_ <= written_ && written_ <= last_.index);
  // Otherwise a checkpoint could reach the disk before the entries that it covers.
  CHECK(applied_ <= written_);
  CHECK(released_ <= applied_);
  CHECK(last_.index - applied_ <= cache_.size() && cache_.size() <= last_.index - base_.index);
  CHECK(cache_.empty() ? cached_bytes_ == 0 : cache_.back().position() == last_);
  CHECK(last_.term == (terms_.empty() ? base_.term : terms_.back().term));
  CHECK(!configurations_.empty() && configurations_.front().index <= commit_);
  CHECK(IsConfigurationCommitted() || configurations_[1].index > commit_);
  CHECK(configurations_.back().index <= last_.index);
}

std::optional<Term> EntryLog::TermAt(Index index) const {
  if (index < base_.index || index > last_.index) return std::nullopt;
  if (index == base_.index) return base_.term;
  CHECK(!terms_.empty() && terms_.front().first <= index);
  return std::prev(std::ranges::upper_bound(terms_, index, {}, &TermRun::first))->term;
}

Position EntryLog::LastPossibleMatch(Position other) const {
  Index index = std::min(other.index, last_.index);
  for (auto run = terms_.rbegin(); run != terms_.rend() && index > base_.index; ++run) {
    if (run->first > index) continue;
    if (run->term <= other.term) return {run->term, index};
    index = std::max(run->first - 1, base_.index);
  }
  if (index < base_.index) return {Term(), index};
  return base_.term <= other.term ? base_ : Position{Term(), base_.index - 1};
}

std::span<const Entry> EntryLog::CachedFrom(Index first) const {
  CHECK(first >= first_cached() && first <= last_.index + 1);
  const std::span<const Entry> entries(cache_.begin() + (first - first_cached()), cache_.end());
  CHECK(entries.empty() || entries.front().index == first);
  return entries;
}

void EntryLog::Put(Entry entry) {
  if (entry.index <= last_.index) TruncateFrom(entry.index);
  CHECK(entry.index == last_.index + 1);
  if (terms_.empty() || terms_.back().term != entry.term) {
    terms_.push_back({entry.index, entry.term});
  }
  if (entry.kind == EntryKind::kConfiguration) {
    absl::StatusOr<Configuration> decoded = DecodeConfiguration(entry.data.view());
    CHECK(decoded.ok());
    configurations_.push_back({entry.index, *std::move(decoded)});
  }
  last_ = entry.position();
  cached_bytes_ += WeightOf(entry);
  cache_.push_back(std::move(entry));
}

void EntryLog::TruncateFrom(Index index) {
  CHECK(index > commit_);
  Fifo<Entry> kept;
  for (Entry& entry : cache_) {
    if (entry.index < index) {
      kept.push_back(std::move(entry));
    } else {
      cached_bytes_ -= WeightOf(entry);
    }
  }
  cache_ = std::move(kept);
  std::erase_if(terms_, [&](const TermRun& run) { return run.first >= index; });
  std::erase_if(configurations_, [&](const ConfigurationAt& at) { return at.index >= index; });
  last_ = {terms_.empty() ? base_.term : terms_.back().term, index - 1};
  if (written_ >= index) {
    written_ = index - 1;
    must_truncate_ = true;
  }
  ForgetWritesAfter(index - 1);
  CheckInvariants();
}

void EntryLog::ForgetWritesAfter(Index index) {
  durable_ = std::min(durable_, index);
  for (WriteInProgress& write : writes_) write.last = std::min(write.last, index);
}

bool EntryLog::CommitTo(Index index) {
  if (index <= commit_) return false;
  CHECK(index <= last_.index);
  commit_ = index;
  while (configurations_.size() > 1 && configurations_[1].index <= commit_) {
    configurations_.erase(configurations_.begin());
  }
  return true;
}

std::vector<Entry> EntryLog::TakeCommitted() {
  const std::span<const Entry> entries = CachedFrom(applied_ + 1).first(commit_ - applied_);
  applied_ = commit_;
  CheckInvariants();
  return {entries.begin(), entries.end()};
}

LogWrite EntryLog::TakeWrite(uint64_t sequence) {
  CHECK(writes_.empty() || writes_.back().last <= written_);
  const std::span<const Entry> entries = CachedFrom(written_ + 1);
  LogWrite write{.sequence = sequence,
                 .truncate_from = std::exchange(must_truncate_, false) ? written_ + 1 : Index(),
                 .entries = {entries.begin(), entries.end()}};
  written_ = last_.index;
  writes_.push_back({sequence, written_});
  return write;
}

void EntryLog::OnPersisted(uint64_t sequence) {
  for (; !writes_.empty() && writes_.front().sequence <= sequence; writes_.pop_front()) {
    durable_ = std::max(durable_, writes_.front().last);
  }
  Release(released_);
}

void EntryLog::Release(Index index) {
  released_ = std::max(released_, std::min(index, applied_));
  // A LogRead would not find an entry that is still on its way to the disk.
  Evict(std::min(released_, durable_));
  CheckInvariants();
}

void EntryLog::Evict(Index index) {
  for (; !cache_.empty() && cache_.front().index <= index; cache_.pop_front()) {
    CHECK(cached_bytes_ >= WeightOf(cache_.front()));
    cached_bytes_ -= WeightOf(cache_.front());
  }
}

void EntryLog::Compact(Index index) {
  if (index <= base_.index) return;
  CHECK(index <= applied_);
  base_ = {TermAt(index).value_or(Term()), index};
  Evict(index);
  terms_.erase(terms_.begin(),
               std::prev(std::ranges::upper_bound(terms_, index, {}, &TermRun::first)));
}

bool EntryLog::RestoreSnapshot(Position snapshot, Configuration configuration) {
  CHECK(snapshot.index > commit_);
  // Until the matching entry has been handed to the disk, what follows it there may be stale.
  const bool keep = Contains(snapshot) && snapshot.index <= written_;
  if (!keep) {
    ForgetWritesAfter(commit_);
    Evict(last_.index);
    terms_.clear();
    configurations_.clear();
    base_ = last_ = snapshot;
    written_ = snapshot.index;
    must_truncate_ = false;
  }
  commit_ = applied_ = snapshot.index;
  Compact(snapshot.index);
  std::erase_if(configurations_, [&](const ConfigurationAt& at) { return at.index <= commit_; });
  configurations_.insert(configurations_.begin(), {commit_, std::move(configuration)});
  CHECK(base_ == snapshot);
  CheckInvariants();
  return keep;
}

}  // namespace quorate::raft
