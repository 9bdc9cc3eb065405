#include "broker/cluster/status.h"

#include <chrono>

#include "base/log.h"

namespace quorate::cluster {

std::string ClockErrorText(std::string_view member, Duration error) {
  return Text("the wall clock of ", member, " is ",
              std::chrono::round<std::chrono::seconds>(std::chrono::abs(error)).count(), " s ",
              error > Duration::zero() ? "ahead of" : "behind", " the others");
}

}  // namespace quorate::cluster
