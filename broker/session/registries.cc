#include "broker/session/registries.h"

#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/topology_admin.h"
#include "broker/queue/forwarding/forward_marks.h"
#include "broker/session/clients.h"

namespace quorate::session {

Registries::Registries(LoopClients& clients) : clients_(clients), lobby_(clients.loop()) {}

void Registries::Declare(const std::string& vhost, Callback done) {
  Fifo<Callback>& waiting = declaring_[vhost];
  waiting.push_back(std::move(done));
  if (waiting.size() > 1) return;
  clients_.admin().DeclareRegistry(vhost, [this, vhost](const catalog::AdminResult& result) {
    const auto finished = declaring_.extract(vhost);
    for (Callback& each : finished.mapped()) each(result.error);
  });
}

void Registries::Search(GroupId shard, Task search) {
  searches_[shard].waiting.push_back(std::move(search));
  Start(searches_[shard]);
}

void Registries::OnSearched(GroupId shard) {
  --searches_[shard].running;
  Start(searches_[shard]);
}

void Registries::Start(Searches& searches) {
  constexpr size_t kMostRunning = 512;
  if (std::exchange(searches.is_starting, true)) return;
  while (searches.running < kMostRunning && !searches.waiting.empty()) {
    Task search = std::move(searches.waiting.front());
    searches.waiting.pop_front();
    ++searches.running;
    search();
  }
  searches.is_starting = false;
}

message::Receipt Registries::NewReceipt() {
  // Behind one that is stuck, a queue's mark would gather more runs of numbers than it keeps.
  constexpr uint64_t kWidestSpan = 2 * (queue::ForwardMarks::kMostRunsOfLink - 1);
  if (!unfinished_.empty() && next_number_ - *unfinished_.begin() >= kWidestSpan) EndSeries();
  if (series_ == 0) series_ = clients_.gateway().Random() | 1U;
  unfinished_.insert(next_number_);
  return {series_, next_number_++};
}

message::Receipt Registries::WithFloor(message::Receipt receipt) const {
  receipt.floor = receipt.series == series_ && !unfinished_.empty() ? *unfinished_.begin() : 0;
  return receipt;
}

void Registries::Finish(const message::Receipt& receipt) {
  if (receipt.series == series_) unfinished_.erase(receipt.number);
}

void Registries::Abandon(const message::Receipt& receipt) {
  if (receipt.series == series_ && unfinished_.contains(receipt.number)) EndSeries();
}

void Registries::EndSeries() {
  series_ = 0;
  unfinished_.clear();
}

void Registries::OnSenderEnded() {
  declaring_.clear();
  searches_.clear();
  EndSeries();
}

}  // namespace quorate::session
