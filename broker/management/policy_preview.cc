#include "broker/management/policy_preview.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/state_record.h"
#include "broker/catalog/topology.h"
#include "broker/management/endangered_queues.h"

namespace quorate::management {
namespace {

// Each holds a copy of the topology.
constexpr size_t kMaxPolicyPreviews = 4;
std::atomic<size_t> previews_waiting = 0;

Outcome TryOnCopy(Call& call, std::span<const StateRecord> records, uint32_t version,
                  const proto::TopologyCommand& command) {
  catalog::Topology before;
  before.StopTrackingChanges();
  CHECK(before.Load(records).ok());
  before.set_version(version);
  catalog::Topology after = before.Copy();
  if (const proto::TopologyResult result = after.Apply(command); result.code() != 0) {
    return BadRequest(DetailOf(result.text()));
  }
  std::vector<EndangeredQueue> queues;
  FindEndangeredQueues(before, after, call.vhost(), queues);
  const proto::SurveyQuestion question = QuestionAbout(queues);
  return call.Survey(question, [queues = std::move(queues)](const ClusterView& view) {
    return ObjectResponse([&](JsonWriter& out) { WriteEndangeredQueues(out, queues, view); });
  });
}

}  // namespace

Outcome PreviewPolicyChange(Call& call, proto::TopologyCommand command) {
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  if (previews_waiting >= kMaxPolicyPreviews) {
    return Unavailable(Text(kMaxPolicyPreviews, " previews are in progress already"));
  }
  ++previews_waiting;
  call.broker().background.Post(
      [held = call.shared_from_this(), records = call.topology().Records(),
       version = call.topology().version(), command = std::move(command)] {
        Outcome outcome = TryOnCopy(*held, records, version, command);
        --previews_waiting;
        if (outcome) held->Answer(*std::move(outcome));
      });
  return kLater;
}

}  // namespace quorate::management
