#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bodies.h"
#include "links10.h"

namespace amqpload::v1 {

// The only link of its session, so a message's sequence number serves as its delivery id, its tag
// and the link's delivery count.
class Sender {
 public:
  Sender(Connection& connection, const Options& o, const Bodies& bodies,
         const std::vector<uint32_t>& bindings)
      : connection_(connection), bodies_(bodies), size_(o.size) {
    // A link each would not do for thousands of bindings.
    const bool anonymous = bindings.size() > 1;
    for (const uint32_t binding : bindings) {
      std::string& sections = routes_.emplace_back(Composite(kHeader).boolean(o.durable()).bytes());
      if (anonymous)
        sections += Composite(kProperties).null(2).string(binding_address(o, binding)).bytes();
      sections +=
          Writer().u8(kDescribed).u8(kSmallUlong).u8(kData).u8(kBinary32).u32(o.size).bytes();
    }
    Composite target(kTarget);
    if (!anonymous) target.string(binding_address(o, bindings[0]));
    const bool settled = o.window == 0;
    attach(connection_, 0, kSenderRole, settled, target);
    head_ = Composite(kTransfer)
                .u32(0)
                .u32(0)
                .binary("tag.")
                .u32(0)
                .boolean(settled)
                .boolean(false)
                .frame();
    for (const std::string& sections : routes_) {
      if (head_.size() + sections.size() + 8 > connection_.frame_max())
        fail("the address does not fit the broker's max-frame-size");
    }
  }

  // A message is left unfinished only when the window is shut.
  bool may_send() const { return credit_ > 0 && connection_.window_is_open(); }

  void send(MessageId id) {
    --credit_;
    ++sent_;
    unfinished_ = id;
    offset_ = 0;
    resume();
  }

  // Takes the link's part of a flow, once the session has taken its own.
  void on_flow(Values& fields) {
    if (!fields.next().is_null()) {
      const uint32_t under_way = static_cast<uint32_t>(sent_) - fields.next().u32_or(0);
      if (const Value granted = fields.next(); !granted.is_null())
        credit_ = granted.u32() - std::min(granted.u32(), under_way);
    }
    resume();
  }

  void on_disposition(Values& fields, const auto& on_confirm) const {
    if (fields.next().flag() != kReceiverRole) fail("a disposition in the wrong role");
    const uint32_t first = fields.next().u32(), last = fields.next().u32_or(first);
    if (!fields.next().flag()) fail("a disposition that does not settle");
    const uint64_t sequence = sent_ - (static_cast<uint32_t>(sent_) - first);
    on_confirm(sequence, sequence + (last - first) + 1, fields.next().descriptor != kAccepted);
  }

  // With no confirm or delivery to wait for, a run may end while the window holds up a message.
  void finish() {
    while (unfinished_) {
      Values fields = connection_.await(kFlow, "flow");
      connection_.on_flow(fields);
      on_flow(fields);
    }
  }

 private:
  // Where the values of the delivery id and the tag are in head_; `more` is its last byte.
  static constexpr size_t kIdAt = kFrameHead + 12, kTagAt = kIdAt + 6;

  void resume() {
    while (unfinished_ && connection_.window_is_open()) {
      const MessageId id = *unfinished_;
      std::string_view sections;
      if (offset_ == 0) sections = routes_[id.sequence % routes_.size()];
      const size_t before_body = head_.size() + sections.size();
      const size_t size =
          std::min((connection_.frame_max() - before_body) / 8 * 8, size_ - offset_);
      const bool more = offset_ + size < size_;
      char* frame = connection_.out().reserve(before_body + size);
      std::ranges::copy(sections, std::ranges::copy(head_, frame).out);
      store_big_endian(frame, before_body + size, 4);
      store_big_endian(frame + kIdAt, id.sequence, 4);
      store_big_endian(frame + kTagAt, id.sequence, 4);
      if (more) frame[head_.size() - 1] = kTrue;
      bodies_.fill(id, offset_, size, frame + before_body);
      connection_.out().commit(before_body + size);
      connection_.count_sent_transfer();
      offset_ += size;
      if (!more) unfinished_.reset();
    }
  }

  Connection& connection_;
  const Bodies& bodies_;
  size_t size_;
  std::string head_;                 // a transfer frame without its payload
  std::vector<std::string> routes_;  // the sections, up to the first byte of the body
  uint64_t sent_ = 0;
  uint32_t credit_ = 0;
  std::optional<MessageId> unfinished_;
  size_t offset_ = 0;
};

}  // namespace amqpload::v1
