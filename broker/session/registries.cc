#include "broker/session/registries.h"

#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/topology_admin.h"
#include "broker/session/clients.h"

namespace quorate::session {

void Registries::Declare(const std::string& vhost, Callback done) {
  Fifo<Callback>& waiting = declaring_[vhost];
  waiting.push_back(std::move(done));
  if (waiting.size() > 1) return;
  clients_.admin().DeclareRegistry(vhost, [this, vhost](const catalog::AdminResult& result) {
    const auto finished = declaring_.extract(vhost);
    for (Callback& each : finished.mapped()) each(result.error);
  });
}

void Registries::Search(Task search) {
  searches_.push_back(std::move(search));
  RunSearches();
}

void Registries::OnSearched() {
  --searching_;
  RunSearches();
}

void Registries::RunSearches() {
  constexpr size_t kMostSearches = 512;
  if (std::exchange(is_starting_searches_, true)) return;
  while (searching_ < kMostSearches && !searches_.empty()) {
    Task search = std::move(searches_.front());
    searches_.pop_front();
    ++searching_;
    search();
  }
  is_starting_searches_ = false;
}

message::Receipt Registries::NewReceipt() {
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
  if (receipt.series != series_ || !unfinished_.contains(receipt.number)) return;
  series_ = 0;
  unfinished_.clear();
}

void Registries::OnSenderEnded() {
  declaring_.clear();
  searches_.clear();
  searching_ = 0;
  series_ = 0;
  unfinished_.clear();
}

}  // namespace quorate::session
