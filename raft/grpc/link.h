#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fifo.h"
#include "raft/grpc/hub.h"
#include "raft/network.h"

namespace quorate::raft {

// The packets waiting for one address and track, and the successive streams that carry
// them. Thread-safe; its completions run on the network's threads.
class Link {
 public:
  Link(Hub& hub, std::string address, Traffic traffic);
  ~Link();

  void Send(std::vector<Packet> packets);

  // Returns false once the link has been unused for long and may be destroyed.
  bool Upkeep(Clock::time_point now);

  // Ends the stream once the peer has read all that waits. The hub must be stopping.
  void Drain();
  void Cancel();

 private:
  struct Route;
  struct Stream;
  using Step = std::optional<LinkEvent> (Link::*)(bool ok);

  // Runs `step` under the lock, and reports its event outside it, where the listener may send.
  Completion Completing(Step step);
  bool IsDialHopeless(Clock::time_point now) const;
  bool HasFallenSilent(Clock::time_point now);

  // Nothing while the name is being looked up.
  std::optional<std::string> TargetByName();

  // It may have to be called again before there is a stream.
  void Dial();
  void Open(Route route, Approach approach, size_t attempt);
  // Returns false if no other approach is worth trying.
  bool TryNextApproach();
  // Checks the peer anew whenever this node's demands have changed, and ends the stream if it
  // fails.
  bool Admit();
  void WriteNext();
  std::optional<LinkEvent> OnStarted(bool ok);
  std::optional<LinkEvent> OnRead(bool ok);
  void NoteWhoAnswered();
  std::optional<LinkEvent> OnWritten(bool ok);
  std::optional<LinkEvent> OnFinished(bool ok);
  std::optional<LinkEvent> RetireIfDone();
  void LogEnd();

  Hub& hub_;
  const std::string address_;
  const Traffic traffic_;
  Completion on_started_ = Completing(&Link::OnStarted);
  Completion on_read_ = Completing(&Link::OnRead);
  Completion on_written_ = Completing(&Link::OnWritten);
  Completion on_finished_ = Completing(&Link::OnFinished);

  std::mutex mutex_;
  std::unique_ptr<Stream> stream_;
  Fifo<Packet> waiting_;
  size_t waiting_bytes_ = 0;
  Clock::time_point used_at_ = Clock::now();
  Clock::time_point redial_at_;
  Clock::duration redial_delay_;
  // Of the last dial. So the name and a lead take turns until one of them works.
  bool name_failed_ = false;
  std::future<absl::StatusOr<std::string>> lookup_;
  Throttle name_warnings_;
  Throttle tls_warnings_;
};

}  // namespace quorate::raft
