#include "broker/stomp/transactions.h"

#include <optional>
#include <string_view>
#include <utility>

#include "base/log.h"
#include "broker/catalog/topology/topology.h"

namespace quorate::stomp {

namespace {

constexpr std::string_view kTransactionHeader = "transaction";
// About what a map takes for one more name.
constexpr size_t kEntryBytes = 384;

}  // namespace

Transaction::Transaction(Work& work)
    : work_(work),
      contents_(work.channel()),
      bytes_(work.session().usage().unfinished, sizeof(Transaction) + kEntryBytes) {}

void Transaction::Add(const session::Publication& publication, const catalog::Queue* declared) {
  ++messages_;
  if (declared != nullptr && queues_.try_emplace(declared->name, declared->origin()).second)
    bytes_.Add(kEntryBytes);
  contents_.Add(publication);
  if (std::optional<std::string> receipt = work_.TakeReceipt()) {
    bytes_.Add(sizeof(std::string) + receipt->size());
    receipts_.push_back(*std::move(receipt));
  }
}

void Transaction::Add(Subscriptions::Settlement settlement, session::Outcome outcome) {
  for (const uint64_t tag : settlement.tags) {
    work_.channel().consumers().Take(
        tag, /*multiple=*/false, [&](const session::TagRun& run) { contents_.Add(run, outcome); });
  }
  bytes_.Add(sizeof(settlement) + settlement.consumer_tag.size() +
             (settlement.tags.size() * (sizeof(uint64_t) + sizeof(session::TagRun))));
  settlements_.push_back(std::move(settlement));
  work_.channel().CheckUnfinishedBytes();
}

void Transaction::Commit() {
  const catalog::Topology& topology = work_.host().clients().topology();
  for (const auto& [name, origin] : queues_) {
    const catalog::Queue* queue = topology.FindQueue(work_.session().vhost(), name);
    if (queue == nullptr || queue->origin() != origin) {
      return work_.Refuse(
          Text("queue '", name, "' was deleted during the transaction, so nothing was committed"));
    }
  }
  work_.BeginCommit(messages_);
  contents_.Commit([this] { work_.FinishCommit(receipts_); });
}

void Transaction::Abort(Subscriptions& subscriptions) {
  contents_.Rollback();
  for (const Subscriptions::Settlement& each : settlements_) subscriptions.PutBack(each);
  work_.Finish();
}

void Transactions::Begin(const Frame& frame) {
  HeaderReader headers(frame);
  headers.Require(kTransactionHeader);
  const std::string_view name = headers.Short(kTransactionHeader).value_or("");
  if (open_.contains(name))
    headers.Refuse(kTransactionHeader, Text("'", name, "' is open already"));
  if (!work_.channel().Permits(headers.refusal())) return;
  if (open_.size() >= kMostOpen)
    return work_.Refuse(Text("a connection can have ", kMostOpen, " open transactions at most"));
  open_.emplace(name, std::make_unique<Transaction>(work_));
  work_.Finish();
}

void Transactions::Commit(const Frame& frame) {
  committing_ = Remove(frame);
  if (committing_) committing_->Commit();
}

void Transactions::Abort(const Frame& frame) {
  if (const std::unique_ptr<Transaction> aborted = Remove(frame)) aborted->Abort(subscriptions_);
}

Transaction* Transactions::Find(HeaderReader& headers) {
  const std::optional<std::string_view> name = headers.Short(kTransactionHeader);
  if (!name) return nullptr;
  if (const auto found = open_.find(*name); found != open_.end()) return found->second.get();
  headers.Refuse(kTransactionHeader, Text("'", *name, "' is not open"));
  return nullptr;
}

std::unique_ptr<Transaction> Transactions::Remove(const Frame& frame) {
  HeaderReader headers(frame);
  headers.Require(kTransactionHeader);
  Find(headers);
  if (!work_.channel().Permits(headers.refusal())) return nullptr;
  return std::move(open_.extract(open_.find(*frame.Find(kTransactionHeader))).mapped());
}

void Transactions::Advance() {
  if (!work_.channel().waiting()) committing_.reset();
}

}  // namespace quorate::stomp
