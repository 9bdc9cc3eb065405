#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "base/ids.h"
#include "simulation/workload/client_host.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

// Remembers who has read each queue, and how quickly. That bounds what look-ahead may let a client
// notice.
class ReaderLog {
 public:
  explicit ReaderLog(const World& world) : world_(world) {}

  // Also when its prefetch has changed. Zero means no limit.
  void OnReading(QueueRef queue, uint64_t reader, std::shared_ptr<const Presence> presence,
                 uint32_t prefetch);
  void OnSettled(QueueRef queue, uint64_t reader);
  void OnClosing(QueueRef queue, uint64_t reader);
  // All that it sent has been applied.
  void OnClosed(QueueRef queue, uint64_t reader);

  // Whether messages may have been reserved for it.
  bool HasBeenQuick(QueueRef queue, uint64_t reader) const;
  // Whether that is so of another reader of the queue, which was still there at that time.
  bool HadQuickRival(QueueRef queue, uint64_t reader, Micros since) const;
  // A message that no client has seen is marked as redelivered. Returns whether that can be: it was
  // on its way to a reader that closed, within that one's prefetch, or to a node that was lost.
  bool ExcuseMark(QueueRef queue);

 private:
  struct Entry {
    std::shared_ptr<const Presence> presence;
    uint32_t prefetch = 0;
    std::deque<Micros> last_settlements;
    bool has_been_quick = false;
    bool is_closing = false;
    std::optional<Micros> closed_at;
    uint32_t marks = 0;
  };

  const World& world_;
  std::map<QueueRef, std::map<uint64_t, Entry>> queues_;
};

}  // namespace quorate::simulation
