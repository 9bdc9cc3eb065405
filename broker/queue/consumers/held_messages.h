#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "base/fifo.h"
#include "base/segment.h"
#include "broker/queue/messages/taken_message.h"

namespace quorate::queue {

inline constexpr IdRange kAllNumbers{0, std::numeric_limits<uint64_t>::max()};

// What a consumer has not yet settled, by delivery number. Its memory is in proportion to size(),
// however far apart the numbers are.
class HeldMessages {
 public:
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // The lowest number, of which there must be one.
  uint64_t oldest() const { return entries_.front().number; }

  // Numbers rise.
  void Add(uint64_t number, const TakenMessage& message) {
    entries_.push_back({number, message});
    peak_ = std::max(peak_, ++size_);
  }

  // Calls visit(number, message) for those held among `numbers`, in order.
  template <typename Visit>
  void ForEach(IdRange numbers, Visit visit) const {
    for (size_t i = Find(numbers.begin); i < entries_.size() && entries_[i].number < numbers.end;
         ++i) {
      if (entries_[i].held()) visit(entries_[i].number, entries_[i].message);
    }
  }

  void Remove(IdRange numbers);

 private:
  struct Entry {
    uint64_t number = 0;
    TakenMessage message;

    bool held() const { return message.meta.id != 0; }
  };

  // The position of the first entry with this number or a higher one.
  size_t Find(uint64_t number) const;

  // A settled entry stays as a gap until the gaps outnumber the rest.
  Fifo<Entry> entries_;
  size_t size_ = 0;
  // Since the memory was last freed.
  size_t peak_ = 0;
};

}  // namespace quorate::queue
