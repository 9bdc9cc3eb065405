#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "links10.h"

namespace amqpload::v1 {

// The receiving links of one session, a queue each.
class Receivers {
 public:
  Receivers(Connection& connection, const Options& options, const std::vector<uint32_t>& queues)
      : connection_(connection), o_(options) {
    for (uint32_t handle = 0; handle < queues.size(); ++handle) {
      const Composite source = Composite(kSource).string(queue_address(o_, queues[handle]));
      const Attached theirs = attach(connection_, handle, kReceiverRole, o_.ack_every == 0, source);
      if (theirs.handle >= links_.size()) links_.resize(theirs.handle + 1);
      links_[theirs.handle] = Link{handle, theirs.delivery_count};
    }
    // The flows stay in the buffer until the clock starts.
    for (std::optional<Link>& link : links_) {
      if (link) grant_credit(*link);
    }
  }

  void on_transfer(Values& fields, std::string_view payload, const auto& on_body) {
    const uint32_t handle = fields.next().u32();
    if (handle >= links_.size() || !links_[handle]) fail("transfer on an unattached handle");
    Link& link = *links_[handle];
    const Value id = fields.next();
    if (!link.arriving) link.arriving = id.u32();
    if (id.u32_or(*link.arriving) != *link.arriving) fail("transfer amid another delivery");
    const bool settled = fields.skip(2).next().flag(), more = fields.next().flag();
    const bool aborted = fields.skip(3).next().flag();
    if (!aborted) {
      if (settled && o_.ack_every) fail("settled transfer on an unsettled link");
      if (more || !link.partial.empty()) payload = link.partial += payload;
      if (more) return;
      on_body(link.handle, body_of(payload).value_or(""));
      if (o_.ack_every) accept(*link.arriving);
    }
    link.arriving.reset();
    link.partial.clear();
    ++link.delivery_count;
    if (--link.credit <= o_.prefetch / 2U) grant_credit(link);
  }

  void acknowledge() {
    if (!unacked_) return;
    store_big_endian(&disposition_[kFirstAt], first_unacked_, 4);
    store_big_endian(&disposition_[kLastAt], first_unacked_ + unacked_ - 1, 4);
    connection_.out().append(disposition_);
    unacked_ = 0;
  }

 private:
  // Where the values of the range are in disposition_.
  static constexpr size_t kFirstAt = kFrameHead + 8, kLastAt = kFirstAt + 5;

  struct Link {
    uint32_t handle, delivery_count, credit = 0;
    std::optional<uint32_t> arriving;  // the delivery id, from its first frame to its last
    std::string partial;
  };

  void grant_credit(Link& link) {
    link.credit = o_.prefetch;
    connection_.send(connection_.flow().u32(link.handle).u32(link.delivery_count).u32(link.credit));
  }

  void accept(uint32_t id) {
    // Frames of several links may interleave, and a range must not cover an unfinished delivery.
    if (id != first_unacked_ + unacked_) acknowledge();
    if (unacked_++ == 0) first_unacked_ = id;
    if (unacked_ == o_.ack_every) acknowledge();
  }

  Connection& connection_;
  const Options& o_;
  std::vector<std::optional<Link>> links_;  // indexed by the broker's handle
  uint32_t first_unacked_ = 0, unacked_ = 0;
  std::string disposition_ = Composite(kDisposition)
                                 .boolean(kReceiverRole)
                                 .u32(0)
                                 .u32(0)
                                 .boolean(true)
                                 .nested(Composite(kAccepted))
                                 .frame();
};

}  // namespace amqpload::v1
