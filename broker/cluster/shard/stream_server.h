#pragma once

#include <map>

#include "absl/container/btree_set.h"
#include "base/fifo.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/queue/shard/shard.h"

namespace quorate::cluster {

// Answers the readers of a shard's streams from this replica. It knows only what has been applied,
// so every replica gives the same records. The newest come from memory and never wait behind those
// that need the disk.
class StreamServer {
 public:
  StreamServer(LoopContext& context, GroupId id, queue::Shard& shard)
      : context_(context), id_(id), shard_(shard) {}

  void Handle(const PeerMessage& message);
  void OnApplied();
  void Tick();
  // The shard was replaced. Readers notice at their next reminder.
  void Clear();

 private:
  // The stream, who asks, and the request's number.
  using Key = std::tuple<QueueId, MemberId, uint64_t>;

  struct Asked {
    proto::StreamRequest request;
    Instant last_heard;
    // It is in `line_`, or being read.
    bool awaits_disk = false;
  };

  // Null unless the stream is here, and has come far enough for the request.
  const queue::Queue* FindReady(const proto::StreamRequest& request) const;
  // Answers from memory, or reads the disk if it `may_read`, or else leaves the request waiting.
  void Serve(const Key& key, bool may_read);
  void ReadRecords(const Key& key, IdRange ids, PeerMessage answer);
  void SearchTime(const Key& key, IdRange offsets, PeerMessage answer);
  void OnRead(const Key& key, absl::StatusOr<PeerMessage> answer);
  void AdvanceLine();
  void Answer(const Key& key, PeerMessage answer);

  LoopContext& context_;
  const GroupId id_;
  queue::Shard& shard_;
  std::map<Key, Asked> asked_;
  Fifo<Key> line_;
  size_t reads_ = 0;
  // Since when read after read has found nothing, and when the last did.
  std::optional<Instant> missing_since_;
  Instant last_missing_at_;
  Metronome sweeps_{kAnnouncePeriod};
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
