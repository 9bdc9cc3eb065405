#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/loop.h"
#include "base/time.h"

// What one client may make the broker hold or do, and what happens at each bound.

namespace quorate::session {

inline constexpr size_t kMebibyte = size_t{1} << 20;

// What clients and tools that check RabbitMQ's version are told.
inline constexpr std::string_view kRabbitMqVersion = "4.2.0";

// Which name in a client's certificate is its user, for the mechanism EXTERNAL.
enum class CertificateLogin { kDistinguishedName, kCommonName };

// The settings that every protocol shares. The defaults are RabbitMQ's, which applications are used
// to.
struct Options {
  static constexpr size_t kLargestMessageSize = 32 * kMebibyte;

  // Of a body, up to kLargestMessageSize.
  size_t max_message_size = 16 * kMebibyte;
  // For `quorum` queues without a timeout of their own. Zero means none.
  Duration consumer_timeout = std::chrono::minutes(30);
  // From accepting a socket until its session is open, TLS included.
  Duration handshake_timeout = std::chrono::seconds(10);
  // Sockets on this node. Zero means as many as its file descriptors allow, less a reserve.
  size_t max_connections = 0;
  CertificateLogin certificate_login = CertificateLogin::kDistinguishedName;
  // Who a client of MQTT or STOMP is that gives no credentials. If this is empty, it must be on the
  // node's own machine, and is guest.
  std::string anonymous_user;
  // A connection's nth consumer may run an nth of this ahead of the socket, so that all that it can
  // have come to less than 11 times as much. Each may still get one message of any size.
  size_t windows_to_share = 16 * kMebibyte;
  // The node's, of which the MemoryBudget takes its parts.
  size_t memory_limit = SIZE_MAX;
  size_t disk_free_limit = SIZE_MAX;
  // For events and the audit trail.
  std::string node_name;
  // What clients are told that the broker is. A few insist on "RabbitMQ".
  std::string product = "Quorate";
};

// Past any of these the socket is not read, and its heartbeat timeout pauses.
inline constexpr size_t kMaxUnappliedBytes = 8 * kMebibyte;
inline constexpr size_t kMaxUnwindowedOutput = 8 * kMebibyte;
// Each may bring a message of the largest size. At this many, further requests wait.
inline constexpr size_t kMaxPendingGets = 16;
// Past this the channel fails.
inline constexpr size_t kMaxTransactionSize = 64 * kMebibyte;
// A shard applies its share of a commit in one step, so a message counts once for each queue.
inline constexpr size_t kMaxTransactionCopies = 250'000;
// Of a session's unfinished messages and open transactions. Pausing would keep those from ever
// completing, so past this the connection fails with kTooMuchHeld.
inline constexpr size_t kMaxUnfinishedBytes = 256 * kMebibyte;
// Past this much unwritten output, direct replies are dropped.
inline constexpr size_t kMaxOutputForReplies = 64 * kMebibyte;
// With more unwritten output than this, a client that stops reading is soon dropped.
inline constexpr size_t kMaxStalledOutput = 64 * kMebibyte;
// For a connection that holds much of the node's MemoryBudget. Past any of these it is closed. A
// worker may well read nothing during a long job, so it gets more time than a publisher.
inline constexpr Duration kMaxIdleWhileOthersWait = std::chrono::seconds(10);
inline constexpr Duration kMaxUnfinishedWhileOthersWait = std::chrono::minutes(1);
inline constexpr Duration kMaxUnreadWhileOthersWait = std::chrono::minutes(5);
inline constexpr Duration kMaxUnreadInAlarm = std::chrono::seconds(30);
// Past this the connection fails with kNotAllowed. A cancelled consumer or a get counts for as long
// as it holds a message.
inline constexpr size_t kMaxConsumers = 100'000;
// The same for the arguments of them all.
inline constexpr size_t kMaxConsumerArguments = 64 * kMebibyte;
// Past this many unacknowledged deliveries, consumers pause as if at their prefetch. Those that
// hold few go on, since the client may need their messages to finish with the others.
inline constexpr size_t kMaxUnacknowledged = 1'000'000;
inline constexpr size_t kFewUnacknowledged = 1000;

// A reader of a stream is given no more while this much of its output is unwritten.
inline constexpr size_t kStreamWindow = 32 << 10;
// Past these the request is refused: of one reader, and of one super stream.
inline constexpr size_t kMaxFilterValues = 4096;
inline constexpr size_t kMaxPartitions = 1024;

// A session's account of what it holds.
struct Usage {
  size_t consumers = 0;
  // Those of them that are no get.
  size_t windows = 0;
  size_t pending_gets = 0;
  size_t unacknowledged = 0;
  // The rest are bytes. Published, and not yet applied or confirmed.
  size_t unapplied = 0;
  size_t unfinished = 0;
  size_t consumer_arguments = 0;
  // What its front end keeps beside channels and consumers.
  size_t protocol_objects = 0;
  // The part of the output that the windows of its present consumers bound.
  size_t windowed_output = 0;
};

// One holder's part of a total, which is taken out again when the holder goes.
class Share {
 public:
  explicit Share(size_t& total, size_t amount = 0) : total_(total) { Set(amount); }
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() { Set(0); }

  size_t amount() const { return amount_; }
  void Set(size_t amount) {
    total_ = total_ - amount_ + amount;
    amount_ = amount;
  }
  void Add(size_t amount) { Set(amount_ + amount); }
  void Remove(size_t amount) { Set(amount_ - amount); }

 private:
  size_t& total_;
  size_t amount_ = 0;
};

// How long a connection may handle frames before the rest of its loop gets a turn. One read can
// hold thousands of publishes, and each may go to thousands of queues.
class TimeSlice {
 public:
  // Reading the clock costs a noticeable part of what a small frame does.
  static constexpr uint32_t kFramesPerCheck = 24;
  static constexpr size_t kMostRoutingSteps = 250'000;

  explicit TimeSlice(const Loop& loop) : loop_(loop) {}

  void Begin() {
    frames_ = 0;
    routing_steps_ = 0;
    over_ = false;
  }
  // The time counts from the first check, so that a short turn reads no clock.
  void CountFrame() {
    if (++frames_ % kFramesPerCheck != 0) return;
    const Instant now = loop_.Now();
    if (frames_ == kFramesPerCheck) end_ = now + kSlice;
    over_ = over_ || now >= end_;
  }
  // A few frames that are dear to route would outlast the slice between two checks.
  void CountRouting(size_t steps) {
    over_ = over_ || (routing_steps_ += steps) > kMostRoutingSteps;
  }
  bool over() const { return over_; }

 private:
  const Loop& loop_;
  uint32_t frames_ = 0;
  size_t routing_steps_ = 0;
  Instant end_;
  bool over_ = false;
};

}  // namespace quorate::session
