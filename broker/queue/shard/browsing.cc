#include "broker/queue/shard/browsing.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "broker/queue/consumers/sender.h"
#include "broker/queue/shard/queue.h"

namespace quorate::queue {

using proto::BrowseQuestion;
using Range = proto::MessageRanges::Range;

// Fills one page. Each List function is offered messages in order, passes over `skip_` of them and
// takes `room_`.
class QueueBrowser {
 public:
  QueueBrowser(const Queue& queue, const BrowseQuestion& question)
      : queue_(queue), question_(question), skip_(question.offset()), room_(question.count()) {
    if (queue.reserves_ == nullptr) return;
    for (const Consumer* consumer : queue.reserves_->members()) {
      consumer->held.ForEach({Delivered(*consumer).end, kAllNumbers.end},
                             [&](uint64_t /*number*/, const TakenMessage& message) {
                               reserved_lane_ = message.lane;
                               reserved_.emplace(message.meta.id, &message);
                             });
    }
  }

  BrowsedPage Run() && {
    proto::BrowseAnswer& answer = page_.answer;
    const QueueCounts counts = queue_.Counts();
    answer.set_has_queue(true);
    answer.set_ready(counts.ready);
    answer.set_delayed(counts.delayed);
    answer.set_unacknowledged(counts.unacknowledged);
    answer.set_outbox(counts.outbox);
    question_.exact_ranges() ? DescribeReadyExactly() : DescribeReady();
    if (!question_.among().ranges().empty()) {
      answer.set_total(ListReady(question_.among().ranges()));
    } else if (question_.exact_ranges()) {
      answer.set_total(ListReady(answer.ready_ranges()));
    } else if (question_.state() == BrowseQuestion::DELAYED) {
      answer.set_total(counts.delayed);
      ListOverdue(counts.ready);
      ListRetries();
      ListDelays();
    } else if (question_.state() == BrowseQuestion::UNACKNOWLEDGED) {
      answer.set_total(counts.unacknowledged);
      ListHeld();
    } else {
      answer.set_total(counts.ready);
      // The overdue messages at the end count as delayed.
      room_ = std::min(room_, counts.ready - std::min(counts.ready, skip_));
      ListReady(answer.ready_ranges());
    }
    return std::move(page_);
  }

  static void VisitOldestDeliveries(const Queue& queue, DeliveryVisitor visit) {
    for (const Consumer* consumer : queue.consumers_.All()) {
      if (!consumer->held.empty())
        visit(consumer->arrival, {consumer->sender->id(), consumer->id}, consumer->held.oldest());
    }
  }

 private:
  static IdRange Delivered(const Consumer& consumer) {
    return consumer.reserve.size == 0 ? kAllNumbers : IdRange{0, consumer.reserve.first};
  }

  // The lane's first ready message with this id or a higher one, if that is below its tail.
  uint64_t FirstReady(const Lane& lane, uint64_t from) const {
    const auto returned = lane.returned().lower_bound(from);
    const uint64_t first =
        returned != lane.returned().end() ? returned->first : std::max(from, lane.head());
    const auto reserved =
        lane.id().lane == reserved_lane_ ? reserved_.lower_bound(from) : reserved_.end();
    return reserved == reserved_.end() ? first : std::min(first, reserved->first);
  }

  // The ready messages among `ids` that are below the lane's head, by rising id.
  std::vector<const TakenMessage*> ReadyBelowHead(const Lane& lane, IdRange ids) const {
    std::vector<const TakenMessage*> ready;
    for (auto each = lane.returned().lower_bound(ids.begin);
         each != lane.returned().end() && each->first < ids.end; ++each) {
      ready.push_back(&each->second);
    }
    if (lane.id().lane != reserved_lane_) return ready;
    const auto returned = static_cast<ptrdiff_t>(ready.size());
    for (auto each = reserved_.lower_bound(ids.begin);
         each != reserved_.end() && each->first < ids.end; ++each) {
      ready.push_back(each->second);
    }
    std::ranges::inplace_merge(ready, ready.begin() + returned, {},
                               [](const TakenMessage* message) { return message->meta.id; });
    return ready;
  }

  // Which positions of the next `size` messages are on the page.
  IdRange Window(uint64_t size) {
    const uint64_t begin = std::min(skip_, size);
    const uint64_t count = std::min(room_, size - begin);
    skip_ -= begin;
    room_ -= count;
    return {begin, begin + count};
  }

  proto::BrowsedMessage& Add(uint32_t lane, uint64_t id) {
    page_.cached.push_back(queue_.FindLane(lane)->cache().Message(id));
    proto::BrowsedMessage& added = *page_.answer.add_messages();
    added.set_lane(lane);
    added.set_id(id);
    return added;
  }

  proto::BrowsedMessage& Add(const TakenMessage& message) {
    proto::BrowsedMessage& added = Add(message.lane, message.meta.id);
    added.set_redelivered(message.redelivered);
    added.set_delivery_count(message.returns);
    added.set_annotations(std::string(queue_.AnnotationsOf(message.lane, message.meta.id)));
    return added;
  }

  void DescribeReady() {
    for (const Lane& lane : queue_.lanes()) {
      if (FirstReady(lane, 0) >= lane.tail()) continue;
      Range& range = *page_.answer.add_ready_ranges();
      range.set_lane(lane.id().lane);
      range.set_end(lane.tail());
    }
  }

  // The lanes and ids of the messages that consumers hold or that wait for a retry, in order.
  std::vector<std::pair<uint32_t, uint64_t>> FindAway() const {
    std::vector<std::pair<uint32_t, uint64_t>> away;
    for (const Consumer* consumer : queue_.consumers_.All()) {
      consumer->held.ForEach(Delivered(*consumer),
                             [&](uint64_t /*number*/, const TakenMessage& message) {
                               away.emplace_back(message.lane, message.meta.id);
                             });
    }
    if (queue_.retries_ != nullptr) {
      for (const auto& [key, waiting] : queue_.retries_->messages_) away.push_back(key);
    }
    std::ranges::sort(away);
    return away;
  }

  void DescribeReadyExactly() {
    const std::vector<std::pair<uint32_t, uint64_t>> away = FindAway();
    for (const Lane& lane : queue_.lanes()) {
      const uint32_t number = lane.id().lane;
      // Each range begins at a ready message, and ends at the next that is away.
      for (uint64_t from = 0; page_.answer.ready_ranges_size() < kMostExactRanges;) {
        const uint64_t begin = FirstReady(lane, from);
        if (begin >= lane.tail()) break;
        const auto next = std::ranges::lower_bound(away, std::pair(number, begin));
        from = next != away.end() && next->first == number ? next->second : lane.tail();
        Range& range = *page_.answer.add_ready_ranges();
        range.set_lane(number);
        range.set_begin(begin);
        range.set_end(from);
      }
    }
  }

  // Returns how many the ranges hold.
  uint64_t ListReady(const google::protobuf::RepeatedPtrField<Range>& ranges) {
    uint64_t total = 0;
    for (const Range& range : ranges) {
      const Lane* lane = queue_.FindLane(range.lane());
      if (lane == nullptr || range.begin() >= range.end()) continue;
      const auto below_head = ReadyBelowHead(*lane, {range.begin(), range.end()});
      const IdRange shown = Window(below_head.size());
      for (uint64_t i = shown.begin; i < shown.end; ++i) Add(*below_head[i]);

      const uint64_t first = std::clamp(range.begin(), lane->head(), lane->tail());
      const uint64_t backlog = std::clamp(range.end(), first, lane->tail()) - first;
      const IdRange rest = Window(backlog);
      for (uint64_t i = rest.begin; i < rest.end; ++i) Add(range.lane(), first + i);
      total += below_head.size() + backlog;
    }
    return total;
  }

  void ListOverdue(uint64_t ready) {
    const IdRange shown = Window(queue_.overdue_);
    const uint64_t skip = std::exchange(skip_, ready + shown.begin);
    const uint64_t room = std::exchange(room_, shown.end - shown.begin);
    ListReady(page_.answer.ready_ranges());
    skip_ = skip;
    room_ = room;
  }

  void ListRetries() {
    if (queue_.retries_ == nullptr) return;
    const RetrySchedule& retries = *queue_.retries_;
    const IdRange shown = Window(retries.size());
    auto next = std::next(retries.order_.begin(), static_cast<ptrdiff_t>(shown.begin));
    for (uint64_t i = shown.begin; i < shown.end; ++i, ++next) {
      Add(retries.messages_.at(next->second).message).set_due_at(ToMilliseconds(next->first));
    }
  }

  void ListDelays() {
    if (queue_.delays_ == nullptr) return;
    for (const auto& [due, id] : queue_.delays_->List(skip_, room_)) {
      Add(0, id).set_due_at(ToMilliseconds(due));
    }
  }

  void ListHeld() {
    std::vector<const TakenMessage*> held;
    for (const Consumer* consumer : queue_.consumers_.All()) {
      consumer->held.ForEach(
          Delivered(*consumer),
          [&](uint64_t /*number*/, const TakenMessage& message) { held.push_back(&message); });
    }
    const auto goes_first = [](const TakenMessage* left, const TakenMessage* right) {
      return std::pair(right->lane, left->meta.id) < std::pair(left->lane, right->meta.id);
    };
    const IdRange shown = Window(held.size());
    const auto begin = held.begin() + static_cast<ptrdiff_t>(shown.begin);
    const auto end = held.begin() + static_cast<ptrdiff_t>(shown.end);
    std::nth_element(held.begin(), begin, held.end(), goes_first);
    std::partial_sort(begin, end, held.end(), goes_first);
    for (auto message = begin; message != end; ++message) Add(**message);
  }

  const Queue& queue_;
  const BrowseQuestion& question_;
  uint64_t skip_;
  uint64_t room_;
  // By id. They are all of one lane.
  uint32_t reserved_lane_ = 0;
  absl::btree_map<uint64_t, const TakenMessage*> reserved_;
  BrowsedPage page_;
};

BrowsedPage Browse(const Shard& shard, const BrowseQuestion& question) {
  const Queue* queue = shard.FindQueue(QueueId(question.among().queue()));
  return queue == nullptr ? BrowsedPage() : QueueBrowser(*queue, question).Run();
}

void VisitOldestDeliveries(const Shard& shard, QueueId queue, DeliveryVisitor visit) {
  const Queue* found = shard.FindQueue(queue);
  if (found != nullptr) QueueBrowser::VisitOldestDeliveries(*found, visit);
}

void VisitReadyIds(const Shard& shard, QueueId queue,
                   absl::FunctionRef<void(uint32_t lane, IdRange ids)> visit) {
  const Queue* found = shard.FindQueue(queue);
  if (found == nullptr) return;
  for (const Lane& lane : found->lanes()) {
    if (lane.id().lane > UINT8_MAX) continue;
    visit(lane.id().lane,
          {lane.returned().empty() ? lane.head() : lane.returned().begin()->first, lane.tail()});
  }
}

MostReturned FindMostReturned(const Shard& shard, QueueId queue) {
  constexpr uint64_t kReach = 256;
  MostReturned most;
  const Queue* found = shard.FindQueue(queue);
  if (found == nullptr) return most;
  const auto consider = [&](const TakenMessage& message, std::optional<ConsumerRef> holder) {
    if (message.returns > most.returns)
      most = {message.lane, message.meta.id, message.returns, holder};
  };
  for (const Consumer* consumer : found->consumers().All()) {
    consumer->held.ForEach(
        {consumer->next_number - std::min(consumer->next_number, kReach), kAllNumbers.end},
        [&](uint64_t /*number*/, const TakenMessage& message) {
          consider(message, ConsumerRef{consumer->sender->id(), consumer->id});
        });
  }
  for (const Lane& lane : found->lanes()) {
    for (uint64_t left = kReach; const auto& [id, message] : lane.returned()) {
      if (left-- == 0) break;
      consider(message, std::nullopt);
    }
  }
  return most;
}

}  // namespace quorate::queue
