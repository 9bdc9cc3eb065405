#include "broker/session/tenant_survey.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/log.h"
#include "broker/catalog/topology/topology.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/node.h"
#include "broker/queue/shard/shard.h"

namespace quorate::session {
namespace {

constexpr Duration kAnswerLimit{1000};
// Each answer visits every queue that a node leads. With more than this, the periods grow.
constexpr size_t kQueuesInShortestPeriod = 10'000;
// Dead letters and delayed messages go on moving past a limit, so that consumers can take them.
// They may multiply, so they stop at twice the limit, but no sooner than publishers may overshoot
// it.
constexpr uint64_t kLeastOverflow = uint64_t{64} << 20;

void Measure(const catalog::Topology& topology, const cluster::GroupView& group,
             proto::TenantReport& report) {
  std::map<std::string_view, uint64_t> by_vhost;
  std::map<std::string_view, uint64_t> by_user;
  group.shard->VisitStoredBytes([&](QueueId id, uint64_t bytes) {
    const catalog::Queue* queue = topology.FindQueue({group.id, id});
    // A deleted queue may have dead letters left.
    by_vhost[queue != nullptr
                 ? queue->vhost()
                 : std::string_view(group.shard->Config(id)->route().virtual_host())] += bytes;
    if (queue != nullptr) by_user[queue->declared_by()] += bytes;
  });

  proto::TenantReport::Shard& shard = *report.add_shards();
  shard.set_id(group.id.value());
  const auto add = [&](const auto* subject, auto key_of, uint64_t bytes) {
    if (subject == nullptr || !subject->limits.max_stored_bytes) return;
    proto::TenantReport::Amount& stored = *shard.add_stored_bytes();
    stored.set_tenant(key_of(subject->name));
    stored.set_amount(bytes);
  };
  for (const auto& [name, bytes] : by_vhost)
    add(topology.FindVhost(name), Tenants::KeyOfVhost, bytes);
  for (const auto& [name, bytes] : by_user) add(topology.FindUser(name), Tenants::KeyOfUser, bytes);
}

}  // namespace

TenantSurvey::TenantSurvey(cluster::Node& node, size_t loops, Tenants& tenants)
    : node_(node), loops_(loops), tenants_(tenants), loop_(node.gateway(0).loop()) {
  node.SetResponder([this](const SharedBytes& /*question*/,
                           Reply reply) { Answer(0, tenants_.Report(), std::move(reply)); },
                    cluster::Subject::kTenants);
  loop_.Post([this] { Tick(); });
}

void TenantSurvey::Tick() {
  FollowLimits();
  loop_.PostAfter(has_limits_ ? kShortestPeriod : kUsualPeriod, [this] { Tick(); });
  if (!has_limits_ || is_asking_) return;

  const auto queues = node_.gateway(0).topology().CountQueues();
  const Duration shortest =
      kShortestPeriod * static_cast<int64_t>(1 + (queues / kQueuesInShortestPeriod));
  const Duration passed = loop_.Now() - asked_at_;
  if (passed < shortest) return;
  if (!tenants_.TakeWish() && passed < shortest * (kUsualPeriod / kShortestPeriod)) return;

  is_asking_ = true;
  asked_at_ = loop_.Now();
  const auto conclude = [this](const std::vector<cluster::MemberAnswer>& members) {
    std::vector<proto::TenantReport> reports;
    for (const auto& [member, answer] : members) {
      if (answer && !reports.emplace_back().ParseFromString(std::string(answer->view()))) {
        reports.pop_back();
      }
    }
    Conclude(reports);
  };
  node_.Ask("", kAnswerLimit, conclude, cluster::Subject::kTenants);
}

void TenantSurvey::FollowLimits() {
  const catalog::Topology& topology = node_.gateway(0).topology();
  if (std::exchange(access_revision_, topology.access_revision()) == topology.access_revision()) {
    return;
  }
  has_limits_ = std::ranges::any_of(topology.Users(), [](const catalog::User* user) {
    return Tenants::AreCounted(user->limits);
  });
  limited_vhosts_.clear();
  for (const catalog::Vhost* vhost : topology.Vhosts()) {
    has_limits_ = has_limits_ || Tenants::AreCounted(vhost->limits);
    if (vhost->limits.max_stored_bytes) limited_vhosts_.push_back(vhost->name);
  }
  NoteOverflows();
}

void TenantSurvey::Conclude(const std::vector<proto::TenantReport>& reports) {
  is_asking_ = false;
  const cluster::Gateway& gateway = node_.gateway(0);
  tenants_.Learn(
      reports, [&](GroupId shard) { return !gateway.HasEnded(shard); }, loop_.Now());
  NoteOverflows();
}

void TenantSurvey::NoteOverflows() {
  std::vector<std::string> overflowing;
  for (const std::string& name : limited_vhosts_) {
    const catalog::Vhost* vhost = node_.gateway(0).topology().FindVhost(name);
    if (vhost == nullptr || !vhost->limits.max_stored_bytes) continue;
    const uint64_t limit = *vhost->limits.max_stored_bytes;
    const uint64_t stored = tenants_.AccountOf(Tenants::KeyOfVhost(name))->stored_bytes();
    if (stored <= limit + std::max(limit, kLeastOverflow)) continue;
    overflowing.push_back(name);
    if (std::ranges::binary_search(overflowing_, name)) continue;
    LogWarning("vhost '", name, "' stores ", stored, " bytes, far beyond its max-stored-bytes (",
               limit, "), so its dead letters and delayed messages wait");
  }
  if (overflowing == overflowing_) return;
  overflowing_ = std::move(overflowing);
  for (size_t loop = 0; loop < loops_; ++loop) {
    cluster::Gateway& gateway = node_.gateway(loop);
    gateway.loop().Post(
        [&gateway, vhosts = overflowing_] { gateway.SetOverflowingVhosts(vhosts); });
  }
}

void TenantSurvey::Answer(size_t loop, proto::TenantReport report, Reply reply) {
  if (loop == loops_) return reply(report.SerializeAsString());
  node_.gateway(loop).loop().Post(
      [this, loop, report = std::move(report), reply = std::move(reply)]() mutable {
        node_.VisitGroups(loop, [&](const cluster::GroupView& group) {
          if (group.shard != nullptr && group.leading) {
            Measure(node_.gateway(loop).topology(), group, report);
          }
        });
        Answer(loop + 1, std::move(report), std::move(reply));
      });
}

}  // namespace quorate::session
