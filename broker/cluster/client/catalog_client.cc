#include "broker/cluster/client/catalog_client.h"

#include <utility>

#include "base/log.h"
#include "broker/catalog/model/refusal.h"

namespace quorate::cluster {
namespace {

// Every loop of every node applies a batch in one step.
constexpr size_t kBatchBytes = size_t{256} << 10;
constexpr size_t kCommandBytes = 256;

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

void CatalogClient::AwaitPolicies(std::string vhost, Task done) {
  const uint64_t revision = context_.catalog.topology().PolicyRevisionOf(vhost);
  policy_waiters_.push_back({std::move(vhost), revision, std::move(done)});
  advance_.Schedule();
}

void CatalogClient::TakeSettledPolicies() {
  for (PolicyWaiter& waiter : std::exchange(policy_waiters_, {})) {
    if (context_.catalog.topology().HasSettledPolicies(waiter.vhost, waiter.revision)) {
      Await(std::move(waiter.done));
    } else {
      policy_waiters_.push_back(std::move(waiter));
    }
  }
}

void CatalogClient::Advance() {
  TakeAnswer();
  TakeSettledPolicies();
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
    if (answer->results(i).unfinished()) {
      waiting_.push_back(std::move(sent_[i]));
    } else if (sent_[i].done) {
      unsettled_.push_back(
          {Index(answer->index()), [done = std::move(sent_[i].done),
                                    result = answer->results(i)]() mutable { done(result); }});
    }
  }
  sent_.clear();
  batches_.Answered();
}

void CatalogClient::SendBatch() {
  proto::CatalogEntry entry;
  proto::CatalogEntry::Batch& batch = *entry.mutable_batch();
  for (size_t bytes = 0; !waiting_.empty() && bytes < kBatchBytes; waiting_.pop_front()) {
    Request& request = waiting_.front();
    bytes += kCommandBytes + request.command.ByteSizeLong();
    // Only one batch is under way, so the topology is never far beyond what this sees.
    const Refusal refusal = context_.catalog.topology().CheckAdmission(
        request.command, context_.node.options.definition_bytes);
    if (!refusal) {
      *batch.add_commands() = request.command;
      sent_.push_back(std::move(request));
    } else if (request.done) {
      Await([done = std::move(request.done), result = catalog::Refused(*refusal)]() mutable {
        done(result);
      });
    }
  }
  if (sent_.empty()) return advance_.Schedule();
  *batch.mutable_origin() = batches_.NextOrigin();
  batches_.Send(SharedBytes(entry.SerializeAsString()));
}

}  // namespace quorate::cluster
