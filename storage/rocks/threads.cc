#include "storage/rocks/threads.h"

#include <algorithm>
#include <latch>
#include <memory>

#include "base/log.h"

namespace quorate::storage {

Crew::Crew(size_t size) {
  while (this->size() < size) {
    helpers_.push_back(StartThread(Text("disk-helper-", this->size()).c_str(), [this] {
      std::vector<Task> job;
      while (jobs_.Take(1, job)) job.front()();
    }));
  }
}

size_t Crew::HandsFor(size_t bytes) const {
  constexpr size_t kLeastShare = 128 << 10;
  return std::clamp<size_t>(bytes / kLeastShare, 1, size());
}

void Crew::Run(size_t hands, absl::FunctionRef<void(size_t hand)> job) {
  if (hands == 1) return job(0);
  // A helper may still be inside count_down() when the wait ends.
  const auto done = std::make_shared<std::latch>(hands);
  for (size_t hand = 1; hand < hands; ++hand) {
    jobs_.Push([job, hand, done] {
      job(hand);
      done->count_down();
    });
  }
  job(0);
  done->arrive_and_wait();
}

}  // namespace quorate::storage
