#include "broker/session/teardown.h"

#include <utility>

namespace quorate::session {

void Teardown::Add(GroupId shard, Task step) {
  lines_[shard].steps.push_back(std::move(step));
  send_.Schedule();
}

void Teardown::OnAnswered(GroupId shard) {
  if (--lines_.at(shard).unanswered == 0) send_.Schedule();
}

void Teardown::Send() {
  for (auto& [shard, line] : lines_) {
    for (; line.unanswered < kMostAtOnce && !line.steps.empty(); ++line.unanswered) {
      Task step = std::move(line.steps.front());
      line.steps.pop_front();
      step();
    }
  }
  absl::erase_if(lines_, [](const auto& entry) { return entry.second.unanswered == 0; });
}

}  // namespace quorate::session
