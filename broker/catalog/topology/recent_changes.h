#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "proto/links.pb.h"

namespace quorate::catalog {

// Something that has been made, changed or removed.
struct Touched {
  enum class Kind : uint8_t {
    // These two include its policy, and its bindings in either direction.
    kQueue,
    kExchange,
    kLink,
  };

  Kind kind = Kind::kQueue;
  std::string vhost;
  std::string name;
  proto::LinkDefinition::Component component = proto::LinkDefinition::SHOVEL;
};

// How far one reader has followed the changes.
struct ChangeCursor {
  // Tells one loaded state from the next. Zero for none.
  uint64_t load = 0;
  uint64_t next = 0;
};

// The last few thousand changes, so that links can follow a topology without searching it. They are
// not saved.
class RecentChanges {
 public:
  void Add(Touched touched) {
    constexpr size_t kMostKept = 8192;
    changes_.push_back(std::move(touched));
    ++end_;
    if (changes_.size() > kMostKept) changes_.pop_front();
  }

  // Moves `next` to the end. Returns false, visiting nothing, if some have been forgotten.
  bool Visit(uint64_t& next, absl::FunctionRef<void(const Touched&)> visit) const {
    const uint64_t count = end_ - std::exchange(next, end_);
    if (count > changes_.size()) return false;
    for (size_t i = changes_.size() - count; i < changes_.size(); ++i) visit(changes_[i]);
    return true;
  }

  uint64_t end() const { return end_; }

 private:
  std::deque<Touched> changes_;
  uint64_t end_ = 0;
};

}  // namespace quorate::catalog
