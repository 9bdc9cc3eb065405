#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/lifetime.h"
#include "base/log.h"
#include "broker/amqp10/codec/fault.h"
#include "broker/amqp10/codec/frame.h"
#include "broker/session/framed_connection.h"

namespace quorate::amqp10 {

// What open offers. The settings are those of AMQP 0-9-1.
struct Options {
  // A client is asked for a frame twice as often, and dropped after twice as long.
  uint16_t heartbeat_seconds = 60;
  uint32_t frame_max = 131072;
  // Zero leaves it to the client.
  uint16_t most_sessions = 2047;
};

inline constexpr uint32_t kMostLinksOfSession = 1024;
inline constexpr size_t kMostLinksOfConnection = 32768;
// It is renewed when half has been used, so it bounds little: the socket is not read while the
// cluster is behind. RabbitMQ's 170 would leave a sender waiting for it.
inline constexpr uint32_t kSenderCredit = 2048;
// Of transfers that wait for an alarm or a limit. Past the first a session's window is not renewed,
// past the second it is shut, and past the third a connection's socket is not read.
inline constexpr size_t kFewParkedBytes = 256 << 10;
inline constexpr size_t kManyParkedBytes = 6 * session::kMebibyte;
inline constexpr size_t kMostParkedBytes = 8 * session::kMebibyte;

class Outbox;

// A session or a link. Events only leave notes in it, and it acts on them in its connection's turn.
class Part {
 public:
  virtual ~Part() = default;
  // It may destroy other parts, but not itself.
  virtual void Advance() = 0;

 private:
  friend class Host;

  bool is_woken_ = false;
  bool is_stalled_ = false;
  bool is_deferred_ = false;
  Lifetime presence_;
};

// A connection, as its handshake, sessions and links see it.
class Host : public session::FramedConnection {
 public:
  Host(session::LoopClients& clients, const Options& options, std::unique_ptr<net::Socket> socket,
       net::Link link)
      : FramedConnection(clients, std::move(socket), std::move(link)), options_(options) {}

  const Options& options() const { return options_; }
  std::string_view protocol() const final { return "amqp10"; }
  session::OutputSize output_size() const final { return {written_, output_.size() + held_bytes_}; }
  // The largest frame for the client.
  uint32_t frame_max() const { return frame_max_; }
  void set_frame_max(uint32_t frame_max) { frame_max_ = frame_max; }
  // Null for none.
  std::string ErrorOf(const std::optional<Fault>& fault) const;

  // Only for appending.
  std::string& buffer() {
    RequestTurn();
    return output_.back();
  }
  // Where the output ends, counted from the connection's first byte.
  uint64_t end_of_output() const { return written_ + output_.size(); }
  // Whether more of a held delivery may be framed.
  bool has_room() const { return socket_ != nullptr && output_.size() < kFramingStep; }

  template <typename Performative>
  void Send(uint16_t channel, const Performative& performative) {
    std::string& out = buffer();
    const size_t start = out.size();
    AppendFrame(out, channel, performative);
    if (out.size() - start <= frame_max_) return;
    out.resize(start);
    Fail(
        {Fault::kFrameTooSmall, Text("an answer does not fit the max-frame-size of ", frame_max_)});
  }

  // Has the next turn call Advance().
  void Wake(Part& part);
  // The same, once the connection may publish.
  void Stall(Part& part);
  // The same, once it may handle requests, whatever alarm there is.
  void Defer(Part& part);
  // Has each turn serve it, until it is idle.
  void Serve(WeakRef<Outbox> outbox) { outboxes_.push_back(std::move(outbox)); }
  // Writes what it can, and tells the consumers.
  void WriteOutput();

  // These are the sums of their owners' shares.
  size_t& held_bytes() { return held_bytes_; }
  size_t& parked_bytes() { return parked_bytes_; }
  size_t& management_bytes() { return management_bytes_; }
  // For the session::Channel of a link.
  size_t link_count() const { return link_numbers_.size(); }
  uint16_t TakeLinkNumber();
  void ReturnLinkNumber(uint16_t number) { link_numbers_.erase(number); }

  // Closes the connection. Only the first fault counts.
  virtual void Fail(Fault fault) = 0;
  virtual void OnSessionFinished(uint16_t channel) = 0;

 protected:
  void AdvanceParts();
  // Whether another turn would get further with them, or with the output.
  bool HasWork() const;

  size_t held_bytes_ = 0;
  size_t parked_bytes_ = 0;
  // How often a held delivery has moved on.
  uint64_t held_progress_ = 0;

 private:
  static constexpr size_t kFramingStep = 256 << 10;

  bool MayUnstall() const { return !holds_publish() && MayHandleRequests(); }
  bool MayResume() const { return !deferred_.empty() && MayHandleRequests(); }
  void Enlist(Part& part, std::vector<WeakRef<Part>>& list, bool Part::*is_listed);
  void WakeAll(std::vector<WeakRef<Part>>& list, bool Part::*is_listed);

  const Options options_;
  uint32_t frame_max_ = UINT32_MAX;
  size_t management_bytes_ = 0;
  std::vector<WeakRef<Part>> woken_;
  std::vector<WeakRef<Part>> stalled_;
  std::vector<WeakRef<Part>> deferred_;
  std::vector<WeakRef<Outbox>> outboxes_;
  bool can_frame_more_ = false;
  absl::flat_hash_set<uint16_t> link_numbers_;
  uint16_t last_link_number_ = 0;
};

}  // namespace quorate::amqp10
