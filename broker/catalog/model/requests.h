#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/ids.h"

// What is asked and answered when queues, exchanges and bindings are declared or deleted.

namespace quorate::catalog {

struct QueueDeclaration {
  // The broker chooses one if this is empty.
  std::string name;
  // It only asks whether the queue exists.
  bool passive = false;
  bool durable = false;
  bool exclusive = false;
  bool auto_delete = false;
  // The fields of a valid table.
  std::string arguments;
  // Who declares it, if a user does.
  std::string user;
  // It may have a reserved name.
  bool is_brokers_own = false;
};

// A queue's messages as the caller saw them. With it, a purge or a delete takes no others.
struct SeenQueue {
  QueueRef ref;
  uint64_t arrivals = 0;
  uint64_t waiting = 0;
};

struct DeleteConditions {
  bool if_unused = false;
  bool if_empty = false;
  // Unacknowledged messages count for that too. From version 7.
  bool counts_held = false;
  std::optional<SeenQueue> seen;
  // Only the queue with this `origin` is deleted, even if it is exclusive to another connection.
  std::optional<QueueRef> left_behind;
};

struct AdminResult {
  // Absent on success.
  Refusal error;
  // The name of the queue that was declared.
  std::string queue;
  // Ready messages in a declared queue, or those that a purge or a delete removed.
  uint64_t messages = 0;
  uint64_t consumers = 0;
  // False if all was as requested already: after a deletion, if there was nothing to delete.
  bool changed = false;
  // Nothing had that name before.
  bool created = false;
  // The error is that the object is no longer as the caller saw it.
  bool outdated = false;
};

}  // namespace quorate::catalog
