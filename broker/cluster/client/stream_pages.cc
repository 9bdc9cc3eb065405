#include "broker/cluster/client/stream_pages.h"

#include "base/log.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {

namespace {

constexpr size_t kMostReplaysOfShard = 3;
constexpr Duration kReminderPeriod{500};
// A multiple of the interval between checkpoints, which follows the node's memory.
constexpr double kCachedCheckpoints = 0.5;
constexpr Duration kLongestCaching{2000};
// What a page costs beside its records.
constexpr size_t kPageOverhead = 512;

}  // namespace

std::shared_ptr<const StreamPage> StreamPages::Read(QueueRef stream, IdRange known,
                                                    const Lifetime& waiter,
                                                    Gateway::PageCallback done) {
  const Place place{stream, known.begin};
  if (std::shared_ptr<const StreamPage> page = FindCached(place)) {
    ReadAhead(stream, *page);
    return page;
  }
  RequestPage(place, /*is_replay=*/known.begin < known.end)
      .waiters.push_back({waiter.Refer(waiter), std::move(done)});
  return nullptr;
}

void StreamPages::FindTime(QueueRef stream, WallTime time, uint64_t end, const Lifetime& waiter,
                           Gateway::OffsetCallback done) {
  Add({.place = {stream, end}, .time = time, .is_replay = true})
      .waiters.push_back({.owner = waiter.Refer(waiter), .on_offset = std::move(done)});
}

std::shared_ptr<const StreamPage> StreamPages::FindCached(const Place& place) const {
  const auto found = pages_.upper_bound(place);
  const bool holds = found != pages_.end() && found->first.first == place.first &&
                     found->second->begin <= place.second;
  return holds ? found->second : nullptr;
}

StreamPages::Request& StreamPages::RequestPage(const Place& place, bool is_replay) {
  const auto [known, is_new] = requests_by_place_.try_emplace(place, last_request_ + 1);
  return is_new ? Add({.place = place, .is_replay = is_replay}) : requests_.at(known->second);
}

StreamPages::Request& StreamPages::Add(Request request) {
  Request& added = requests_[++last_request_] = std::move(request);
  if (added.is_replay) {
    lines_[added.place.first.shard].waiting.push_back(last_request_);
    AdvanceLine(added.place.first.shard);
  } else {
    Send(last_request_, added, /*is_reminder=*/false);
  }
  return added;
}

// While others wait, it would only push out what they need.
void StreamPages::ReadAhead(QueueRef stream, const StreamPage& page) {
  for (const uint64_t end : page.ends) {
    const auto line = lines_.find(stream.shard);
    if (end >= page.stream_end ||
        (line != lines_.end() && line->second.under_way >= kMostReplaysOfShard))
      return;
    if (FindCached({stream, end}) == nullptr) RequestPage({stream, end}, /*is_replay=*/true);
  }
}

void StreamPages::AdvanceLine(GroupId shard) {
  Line& line = lines_[shard];
  for (; !line.waiting.empty() && line.under_way < kMostReplaysOfShard; line.waiting.pop_front()) {
    const auto found = requests_.find(line.waiting.front());
    if (found == requests_.end()) continue;
    ++line.under_way;
    Send(found->first, found->second, /*is_reminder=*/false);
  }
  if (line.under_way == 0) lines_.erase(shard);
}

// The second is where the stream is now.
std::pair<MemberId, GroupId> StreamPages::SourceOf(QueueRef stream) const {
  const GroupId shard = shared_.gateway->Locate(stream).shard;
  return {shared_.current_here.contains(shard) ? context_.node.self
                                               : shared_.leaders.Of(context_.roster(), shard),
          shard};
}

void StreamPages::Send(uint64_t id, Request& request, bool is_reminder) {
  request.has_begun = true;
  request.source = SourceOf(request.place.first);
  request.sent_at = context_.loop.Now();
  PeerMessage message = PeerMessage::ForGroup(request.source.second);
  proto::StreamRequest& sent = *message.envelope.mutable_stream_request();
  sent.set_request(id);
  sent.set_loop(context_.loop_index);
  sent.set_queue(shared_.gateway->Locate(request.place.first).id.value());
  sent.set_offset(request.place.second);
  if (request.time) sent.set_time_ms(request.time->time_since_epoch().count());
  sent.set_is_reminder(is_reminder);
  context_.messenger.Send(request.source.first, std::move(message));
}

std::vector<StreamPages::Waiter> StreamPages::End(uint64_t id) {
  Request request = std::move(requests_.extract(id).mapped());
  if (!request.time) requests_by_place_.erase(request.place);
  if (request.is_replay && request.has_begun) --lines_.at(request.place.first.shard).under_way;
  return std::move(request.waiters);
}

void StreamPages::Handle(const PeerMessage& message) {
  const proto::StreamAnswer& answer = message.envelope.stream_answer();
  const auto found = requests_.find(answer.request());
  if (found == requests_.end()) return;
  Request& request = found->second;
  const QueueRef stream = request.place.first;
  if (answer.is_unknown()) {
    if (message.from() == request.source.first) Send(found->first, request, /*is_reminder=*/false);
  } else if (request.time) {
    std::vector<Waiter> waiters = End(found->first);
    AdvanceLine(stream.shard);
    if (waiters.front().owner.get() != nullptr) waiters.front().on_offset(answer.offset());
  } else if (const auto page = StreamPage::Decode(message, request.place.second)) {
    Accept(stream, page);
  } else {
    LogError("a malformed part of a stream came from ", catalog::NameOf(request.source.second));
  }
}

void StreamPages::Accept(QueueRef stream, const std::shared_ptr<const StreamPage>& page) {
  const Place end{stream, page->end()};
  const auto most_bytes = static_cast<size_t>(
      kCachedCheckpoints * static_cast<double>(context_.node.options.checkpoint_bytes));
  while (!ages_.empty() && cached_bytes_ + page->bytes > most_bytes) DropOldest();
  if (pages_.try_emplace(end, page).second) {
    ages_.push_back({end, page->bytes + kPageOverhead, context_.loop.Now()});
    cached_bytes_ += ages_.back().bytes;
  }

  std::vector<Waiter> waiters;
  for (auto next = requests_by_place_.lower_bound({stream, page->begin});
       next != requests_by_place_.end() && next->first < end;
       next = requests_by_place_.lower_bound({stream, page->begin})) {
    std::ranges::move(End(next->second), std::back_inserter(waiters));
  }
  AdvanceLine(stream.shard);
  if (!waiters.empty()) ReadAhead(stream, *page);
  for (Waiter& waiter : waiters) {
    if (waiter.owner.get() != nullptr) waiter.on_page(page);
  }
}

void StreamPages::DropOldest() {
  pages_.erase(ages_.front().end);
  cached_bytes_ -= ages_.front().bytes;
  ages_.pop_front();
}

void StreamPages::Tick() {
  const Instant now = context_.loop.Now();
  if (!checks_.Beats(now)) return;
  while (!ages_.empty() && now - ages_.front().since > kLongestCaching) DropOldest();

  std::vector<uint64_t> unwanted;
  for (auto& [id, request] : requests_) {
    if (!request.has_begun) continue;
    const bool has_moved = request.source != SourceOf(request.place.first);
    if (!has_moved && now - request.sent_at < kReminderPeriod) continue;
    std::erase_if(request.waiters,
                  [](const Waiter& waiter) { return waiter.owner.get() == nullptr; });
    if (request.waiters.empty()) {
      unwanted.push_back(id);
    } else if (shared_.serving) {
      Send(id, request, /*is_reminder=*/!has_moved);
    }
  }
  for (const uint64_t id : unwanted) {
    const GroupId shard = requests_.at(id).place.first.shard;
    End(id);
    AdvanceLine(shard);
  }
}

}  // namespace quorate::cluster
