#include "storage/rocks/room.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/time.h"

namespace quorate::storage {
namespace {

constexpr Duration kLongestRetryPause{100};

}  // namespace

absl::Status Room::Await(absl::FunctionRef<absl::Status()> attempt) {
  absl::Status status = attempt();
  if (!absl::IsResourceExhausted(status)) return status;
  if (waiting_++ == 0) {
    LogError("the disk is full (", status.message(),
             "). Nothing is lost; free some space and the node will carry on");
  }
  for (Duration pause{1}; absl::IsResourceExhausted(status);
       pause = std::min(2 * pause, kLongestRetryPause)) {
    std::this_thread::sleep_for(pause);
    status = attempt();
  }
  if (--waiting_ == 0) LogInfo("the disk has room again");
  return status;
}

absl::Status Room::AwaitSync(absl::FunctionRef<absl::Status()> sync,
                             absl::FunctionRef<absl::Status()> rewrite) {
  bool is_first = true;
  return Await([&] {
    const absl::Status written = std::exchange(is_first, false) ? absl::OkStatus() : rewrite();
    return written.ok() ? sync() : written;
  });
}

}  // namespace quorate::storage
