#pragma once

#include <optional>
#include <string>

#include "broker/message/stream_filter.h"
#include "broker/session/stream_cursor.h"
#include "broker/stream/host.h"

namespace quorate::stream {

// Takes the fields that say where a subscription begins. Nothing for OffsetKind::kUnchanged.
std::optional<session::StreamStart> ReadStart(FrameReader& frame);

// One subscription: its credit, its turns in a group, and its chunks on their way to the socket.
// They are written from the buffers that all readers share, and only the rest of the one at which
// the socket is full is copied.
class Subscription final : private session::StreamMember::Observer {
 public:
  struct Terms {
    uint8_t id = 0;
    std::string stream;
    session::StreamStart start;
    message::StreamFilter filter;
    std::optional<proto::StreamGroup> group;
    bool is_of_super_stream = false;
    // As the client gave them: the fields of a table.
    std::string properties;
    bool shows_last_chunk = false;
  };

  // `on_ready` says that Deliver() may have something to do.
  Subscription(Host& host, QueueRef stream, Terms terms, Task on_ready);

  const Terms& terms() const { return terms_; }
  QueueRef stream() const { return member_.stream(); }

  // `done` runs before anything is sent for it. Later frames wait until then.
  void Join(absl::AnyInvocable<void(const Refusal&)> done);
  bool is_joining() const { return is_joining_; }
  // Destroy it after this.
  void Leave();

  void AddCredit(uint16_t chunks);
  // Writes some chunks, if the output is empty. Returns whether it has more to do at once.
  bool Deliver();
  // Call it when it cannot deliver for now.
  void Rest() { cursor_.Rest(); }

  // Whether that is the correlation of its latest ConsumerUpdate, which awaits an answer.
  bool HasAsked(uint32_t correlation) const { return asked_ == correlation; }
  void OnAnswer(const std::optional<session::StreamStart>& start);
  // For each tick in which the client could be heard. It may fail the connection.
  void CountSilence();

  void Describe(proto::ConsumerReport& report) const;

 private:
  struct Outgoing;

  void OnTurn(bool is_active) override;
  // Returns false if nothing more can be added.
  bool AddChunk(Outgoing& outgoing);
  bool HasRoomFor(size_t bytes);

  Host& host_;
  const Terms terms_;
  Task on_ready_;
  session::StreamMember member_;
  session::StreamCursor cursor_;
  session::Share properties_size_;
  bool is_joining_ = false;
  bool awaits_memory_ = false;
  uint64_t credit_ = 0;
  uint64_t delivered_ = 0;

  bool has_turn_ = false;
  uint32_t updates_ = 0;
  std::optional<uint32_t> asked_;
  Duration unanswered_for_{};
  Lifetime lifetime_;
};

}  // namespace quorate::stream
