#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "absl/container/btree_set.h"
#include "broker/stomp/work.h"

namespace quorate::stomp {

// The /queue destinations that a connection has declared. It declares each once, and again if the
// queue has been deleted.
class DeclaredQueues {
 public:
  explicit DeclaredQueues(Work& work)
      : work_(work), bytes_(work.session().usage().protocol_objects) {}

  // Null if the queue has to be declared. The pointer lasts until the loop's current task ends.
  const catalog::Queue* Find(std::string_view name) const;
  // The channel waits for it. Runs `done` unless it fails.
  void Declare(catalog::QueueDeclaration declaration, Task done);

 private:
  const catalog::Queue* FindInCatalog(std::string_view name) const;
  void Remember(const std::string& name);

  Work& work_;
  absl::btree_set<std::string, std::less<>> names_;
  // With that many names, those of deleted queues are forgotten.
  size_t sweep_at_ = 0;
  session::Share bytes_;
};

}  // namespace quorate::stomp
