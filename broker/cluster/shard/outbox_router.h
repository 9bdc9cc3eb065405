#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "broker/catalog/topology/topology.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/message/republication.h"
#include "broker/queue/model/shard_types.h"
#include "proto/shard.pb.h"
#include "storage/disk.h"

namespace quorate::cluster {

// Gives `messages` the records that they lack, a segment at a time. It reads about a mebibyte,
// and returns the start of the list as far as that has completed it.
absl::StatusOr<std::vector<queue::OutboxMessage>> ReadOutboxRecords(
    const storage::DiskView& view, GroupId shard, std::vector<queue::OutboxMessage> messages);

// Finds where a message goes from one shard's outboxes, by the catalog as it is now.
class OutboxRouter {
 public:
  OutboxRouter(const LoopContext& context, GroupId shard) : context_(context), shard_(shard) {}

  // `message` has its record. Every result lasts until the next call, if the arguments do.
  std::span<const QueueRef> Route(QueueId source, const proto::QueueConfig::Route& route,
                                  const queue::OutboxMessage& message);
  message::Republication& republication() { return republication_; }
  // The addresses that get it as a direct reply.
  std::span<const std::string_view> callers() const { return callers_; }
  // What routing it cost. One that was too costly has been given no target, but may belong to any.
  size_t steps() const { return steps_; }
  bool was_too_costly() const { return excess_ != Excess::kNone; }
  // Goes on from "a message".
  std::string DescribeExcess() const;

 private:
  enum class Excess : uint8_t { kNone, kSteps, kProperties, kCopies };

  void RouteDeadLetter(const proto::QueueConfig::Route& route);
  void NoteWalk();
  routing::Envelope Envelope();

  const LoopContext& context_;
  const GroupId shard_;
  message::Republication republication_;
  catalog::RouteScratch scratch_;
  size_t steps_ = 0;
  Excess excess_ = Excess::kNone;
  std::vector<QueueRef> targets_;
  std::vector<std::string_view> callers_;
};

}  // namespace quorate::cluster
