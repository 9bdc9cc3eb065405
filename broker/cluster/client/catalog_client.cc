#include "broker/cluster/client/catalog_client.h"

#include <utility>

#include "base/log.h"

namespace quorate::cluster {
namespace {

constexpr size_t kBatchBytes = size_t{256} << 10;

}  // namespace

CatalogClient::CatalogClient(LoopContext& context, const Leaders& leaders)
    : context_(context),
      batches_(context, leaders, kCatalogGroup),
      advance_(context.loop, [this] { Advance(); }) {}

void CatalogClient::Change(proto::TopologyCommand command, Gateway::ResultCallback done) {
  waiting_.push_back({std::move(command), std::move(done)});
  advance_.Schedule();
}

void CatalogClient::Await(Task done) {
  unsettled_.push_back({context_.catalog.last_change(), std::move(done)});
  advance_.Schedule();
}

void CatalogClient::Advance() {
  TakeAnswer();
  while (!unsettled_.empty() && unsettled_.front().index <= context_.standing.settled) {
    Task done = std::move(unsettled_.front().done);
    unsettled_.pop_front();
    done();
  }
  if (sent_.empty() && !waiting_.empty()) SendBatch();
}

void CatalogClient::TakeAnswer() {
  const proto::CatalogAnswer* answer = context_.catalog.Answer(context_.sender());
  if (sent_.empty() || answer == nullptr || answer->sequence() != batches_.first_unanswered())
    return;
  CHECK(std::cmp_equal(answer->results_size(), sent_.size()));
  for (int i = 0; i < answer->results_size(); ++i) {
    if (!sent_[i]) continue;
    unsettled_.push_back(
        {Index(answer->index()),
         [done = std::move(sent_[i]), result = answer->results(i)]() mutable { done(result); }});
  }
  sent_.clear();
  batches_.Answered();
}

void CatalogClient::SendBatch() {
  proto::CatalogEntry entry;
  proto::CatalogEntry::Batch& batch = *entry.mutable_batch();
  *batch.mutable_origin() = batches_.NextOrigin();
  for (size_t bytes = 0; !waiting_.empty() && bytes < kBatchBytes; waiting_.pop_front()) {
    bytes += waiting_.front().command.ByteSizeLong();
    *batch.add_commands() = std::move(waiting_.front().command);
    sent_.push_back(std::move(waiting_.front().done));
  }
  batches_.Send(SharedBytes(entry.SerializeAsString()));
}

}  // namespace quorate::cluster
