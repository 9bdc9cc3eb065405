#include "broker/links/client/errand.h"

#include <iterator>

namespace quorate::links {

const std::string* Errand::NextFrame() {
  steps_.insert(steps_.begin(), std::make_move_iterator(added_.begin()),
                std::make_move_iterator(added_.end()));
  added_.clear();
  return steps_.empty() || !outcome_.ok() ? nullptr : &steps_.front().frame;
}

void Errand::OnAnswer(const Answer& answer) {
  Then then = std::move(steps_.front().then);
  steps_.pop_front();
  then(*this, answer);
}

}  // namespace quorate::links
