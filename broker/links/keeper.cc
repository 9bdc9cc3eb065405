#include "broker/links/keeper.h"

#include <xxhash.h>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/node.h"
#include "broker/links/bridge/bridge.h"
#include "broker/links/carriers/federated_exchange.h"
#include "broker/links/carriers/federated_queue.h"
#include "broker/links/carriers/shovel.h"

namespace quorate::links {
namespace {

using proto::LinkDefinition;
using proto::LinkStatus;

constexpr Duration kLinkTick{50};
constexpr Duration kTickWithoutLinks{250};
constexpr Duration kClaimPeriod{250};
// For the node that comes first for a link. It may be drained, or not yet take clients.
constexpr Duration kFirstRefusal = std::chrono::seconds(1);
constexpr size_t kMostClaimsUnderWay = 256;
// By then the cluster gives its links to others, and cannot tell it so.
constexpr Duration kLongestLapse = std::chrono::seconds(4);

uint64_t HashOfKey(const catalog::LinkKey& key, uint64_t seed) {
  const std::string text = Text(key.vhost, "/", key.name);
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

// Spreads links over the members.
Incarnation FirstFor(const proto::Roster& roster, const catalog::LinkKey& key) {
  std::pair<uint64_t, Incarnation> best;
  for (const proto::Member& member : roster.members()) {
    if (member.incarnation() != 0 && !member.leaving())
      best = std::max(best,
                      {HashOfKey(key, member.profile().id()), Incarnation(member.incarnation())});
  }
  return best.second;
}

CargoBudget BudgetOf(const session::Options& options) {
  // RabbitMQ 3's largest.
  constexpr size_t kLargestBody = 128 * session::kMebibyte;
  const size_t share = options.memory_limit / 16;
  return {share, std::max(std::min(share, kLargestBody), options.max_message_size)};
}

bool RunsAlike(const LinkDefinition& a, const LinkDefinition& b) {
  return a.revision() == b.revision() && a.paused() == b.paused() && a.value() == b.value();
}

}  // namespace

Keeper::Keeper(cluster::Node& node, Surroundings surroundings, size_t loop, size_t loops)
    : node_(node),
      surroundings_(surroundings),
      loop_(loop),
      loops_(loops),
      demand_(node, surroundings.loop()) {}

Keeper::~Keeper() = default;

void Keeper::Start() { Tick(); }

void Keeper::Stop(Task done) {
  is_leaving_ = true;
  on_stopped_ = std::move(done);
  for (auto& [id, entry] : entries_) {
    entry.next.reset();
    if (entry.link != nullptr) entry.link->Stop(/*is_removed=*/false, nullptr);
  }
  if (entries_.empty()) std::exchange(on_stopped_, nullptr)();
}

void Keeper::Tick() {
  const cluster::Gateway& gateway = surroundings_.clients.gateway();
  const Instant now = surroundings_.loop().Now();
  const bool serves = gateway.serving();
  const bool is_over =
      std::exchange(incarnation_, gateway.sender().incarnation) != gateway.sender().incarnation;
  if (is_over || (!serves && now - served_at_ > kLongestLapse)) {
    entries_.clear();
    counts_.clear();
    cursor_ = {};
  }
  if (is_over) {
    claims_.Reset();
    claims_under_way_ = 0;
  }
  // A copy of the catalog that is behind could have a link clean up after itself.
  if (serves && !is_leaving_) {
    served_at_ = now;
    ReviewClaims();
    FollowChanges();
  }
  AdvanceLinks();
  if (!entries_.empty()) demand_.Tick();
  if (entries_.empty() && on_stopped_) std::exchange(on_stopped_, nullptr)();
  surroundings_.loop().PostAfter(
      topology().links().empty() && entries_.empty() ? kTickWithoutLinks : kLinkTick,
      lifetime_.Guard([this] { Tick(); }));
}

bool Keeper::IsForThisLoop(const catalog::LinkKey& key) const {
  return key.component != LinkDefinition::UPSTREAM_SET && HashOfKey(key, 0) % loops_ == loop_;
}

bool Keeper::IsMine(const LinkDefinition& link) const {
  return Incarnation(link.runner()) == incarnation_ && IsForThisLoop(catalog::LinkKey::Of(link));
}

// Claims.

void Keeper::ReviewClaims() {
  const Instant now = surroundings_.loop().Now();
  if (claims_under_way_ > 0 || now - claims_reviewed_at_ < kClaimPeriod) return;
  claims_reviewed_at_ = now;
  const proto::Roster& roster = surroundings_.clients.gateway().roster();
  const bool is_drained = !surroundings_.clients.takes_connections();
  std::map<catalog::LinkKey, Instant> orphans;
  for (const auto& [key, link] : topology().links()) {
    const Incarnation runner(link.runner());
    if (is_drained && IsMine(link)) Claim(link, Incarnation());
    if (is_drained || (runner && !catalog::HasEnded(roster, runner)) || !IsForThisLoop(key))
      continue;
    const auto known = orphans_.find(key);
    const Instant since = orphans[key] = known == orphans_.end() ? now : known->second;
    if (FirstFor(roster, key) == incarnation_ || now - since > kFirstRefusal)
      Claim(link, incarnation_);
  }
  orphans_ = std::move(orphans);
}

void Keeper::Claim(const LinkDefinition& link, Incarnation runner) {
  if (claims_under_way_ == kMostClaimsUnderWay) return;
  ++claims_under_way_;
  proto::LinkChange change = catalog::ChangeOf(catalog::LinkKey::Of(link));
  change.mutable_claim()->set_from(link.runner());
  change.mutable_claim()->set_to(runner.value());
  surroundings_.clients.gateway().ChangeTopology(
      catalog::CommandOf(std::move(change)),
      claims_.Guard([this](const proto::TopologyResult& /*result*/) { --claims_under_way_; }));
}

// What should run.

void Keeper::FollowChanges() {
  std::set<catalog::LinkKey> records;
  std::set<std::string> federations;
  const auto note_record = [&](const catalog::LinkKey& key) {
    if (key.component == LinkDefinition::SHOVEL || key.component == LinkDefinition::BRIDGE) {
      records.insert(key);
    } else if (key.component == LinkDefinition::UPSTREAM_SET || IsForThisLoop(key)) {
      federations.insert(key.vhost);
    }
  };
  const bool knows_all = topology().VisitChanges(cursor_, [&](const catalog::Touched& touched) {
    touched.kind == catalog::Touched::Kind::kLink
        ? note_record({touched.vhost, touched.component, touched.name})
        : ReviewObject(touched);
  });
  if (!knows_all) {
    for (const auto& [key, link] : topology().links()) note_record(key);
    for (const auto& [id, entry] : entries_) {
      note_record(id.key());
      if (entry.link != nullptr) entry.link->OnTouched();
    }
  }
  for (const std::string& vhost : crowded_vhosts_) {
    if (counts_[vhost] < kMostLinksOfVhost) federations.insert(vhost);
  }
  for (const catalog::LinkKey& key : records) ReviewRecord(key);
  for (const std::string& vhost : federations) ReviewFederation(vhost);
}

void Keeper::ReviewRecord(const catalog::LinkKey& key) {
  const LinkId id{
      .vhost = key.vhost,
      .kind = key.component == LinkDefinition::BRIDGE ? LinkStatus::BRIDGE : LinkStatus::SHOVEL,
      .name = key.name};
  Assignments wanted;
  if (const LinkDefinition* link = topology().FindLink(key); link != nullptr && IsMine(*link))
    wanted.emplace(id, *link);
  Reconcile(
      id, [&](const LinkId& other) { return other == id; }, std::move(wanted));
}

void Keeper::ReviewFederation(const std::string& vhost) {
  crowded_vhosts_.erase(vhost);
  Assignments wanted;
  // One that is left out would clean up, so those that run are planned whatever their number.
  FederationPlanner planner(topology(), vhost, std::bind_front(&Keeper::IsMine, this));
  const auto is_federation = [&](const LinkId& id) {
    return id.vhost == vhost && id.kind <= LinkStatus::QUEUE;
  };
  const LinkId first{vhost, LinkStatus::EXCHANGE};
  for (auto entry = entries_.lower_bound(first);
       entry != entries_.end() && is_federation(entry->first); ++entry) {
    planner.AddOne(entry->first.kind, entry->first.downstream, SIZE_MAX, wanted);
  }
  planner.AddAll(wanted.size() + kMostLinksOfVhost + 1, wanted);
  Reconcile(first, is_federation, std::move(wanted));
}

void Keeper::ReviewObject(const catalog::Touched& touched) {
  const LinkId first{
      touched.vhost,
      touched.kind == catalog::Touched::Kind::kQueue ? LinkStatus::QUEUE : LinkStatus::EXCHANGE,
      touched.name};
  const auto is_its = [&](const LinkId& id) {
    return id.vhost == first.vhost && id.kind == first.kind && id.downstream == first.downstream;
  };
  Assignments wanted;
  FederationPlanner(topology(), touched.vhost, std::bind_front(&Keeper::IsMine, this))
      .AddOne(first.kind, touched.name, SIZE_MAX, wanted);
  Reconcile(first, is_its, std::move(wanted));
  for (auto entry = entries_.lower_bound(first); entry != entries_.end() && is_its(entry->first);
       ++entry) {
    if (entry->second.link != nullptr) entry->second.link->OnTouched();
  }
}

void Keeper::Reconcile(const LinkId& first, absl::FunctionRef<bool(const LinkId&)> covered,
                       Assignments wanted) {
  for (auto entry = entries_.lower_bound(first); entry != entries_.end() && covered(entry->first);
       ++entry) {
    auto& [link, next] = entry->second;
    auto assignment = wanted.extract(entry->first);
    next = assignment ? std::optional(std::move(assignment.mapped())) : std::nullopt;
    if (link == nullptr || link->stopping()) continue;
    if (next && RunsAlike(*next, link->definition())) {
      next.reset();
      continue;
    }
    // One that another node has taken over still needs what it has made.
    const LinkDefinition* record = topology().FindLink(entry->first.key());
    link->Stop(/*is_removed=*/!next && (record == nullptr || IsMine(*record)),
               next ? &*next : nullptr);
  }
  for (auto& [id, definition] : wanted) {
    if (id.downstream.empty() || counts_[id.vhost] < kMostLinksOfVhost) {
      entries_[id].next = std::move(definition);
      ++counts_[id.vhost];
    } else if (crowded_vhosts_.insert(id.vhost).second) {
      LogWarning("vhost '", id.vhost, "' has reached its limit of ", kMostLinksOfVhost,
                 " links on this loop, so not all that its policies name is federated");
    }
  }
}

void Keeper::AdvanceLinks() {
  const Instant end_of_starts = surroundings_.loop().Now() + kSlice;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    auto& [link, next] = entry->second;
    if (link != nullptr && link->stopped()) link.reset();
    if (link == nullptr && next && surroundings_.loop().Now() <= end_of_starts)
      link = NewLink(entry->first, *std::exchange(next, std::nullopt));
    if (link != nullptr) link->Tick();
    if (link != nullptr || next) {
      ++entry;
      continue;
    }
    if (--counts_[entry->first.vhost] == 0) counts_.erase(entry->first.vhost);
    entry = entries_.erase(entry);
  }
}

std::unique_ptr<Link> Keeper::NewLink(const LinkId& id, const LinkDefinition& definition) {
  absl::Status fault;
  if (id.kind == LinkStatus::SHOVEL) {
    auto settings = ReadShovel(definition);
    if (settings.ok())
      return std::make_unique<Shovel>(surroundings_, id, definition, *std::move(settings));
    fault = settings.status();
  } else if (id.kind == LinkStatus::BRIDGE) {
    const auto settings = ReadBridge(definition);
    if (settings.ok())
      return std::make_unique<Bridge>(surroundings_, demand_, id, definition, *settings);
    fault = settings.status();
  } else {
    auto settings = ReadUpstream(definition);
    if (settings.ok() && id.kind == LinkStatus::QUEUE)
      return std::make_unique<FederatedQueue>(surroundings_, demand_, id, definition, *settings);
    if (settings.ok())
      return std::make_unique<FederatedExchange>(surroundings_, id, definition,
                                                 *std::move(settings));
    fault = settings.status();
  }
  LogError(id.ToText(), " in vhost '", id.vhost, "' cannot run in this release: ", fault.message());
  return nullptr;
}

void Keeper::Describe(std::vector<LinkStatus>& statuses) const {
  for (const auto& [id, entry] : entries_) {
    if (entry.link != nullptr && !entry.link->stopping())
      entry.link->Describe(statuses.emplace_back());
  }
}

Keepers::Keepers(cluster::Node& node, session::Clients& clients, const amqp091::Options& amqp,
                 std::vector<std::unique_ptr<net::Dialer>> dialers)
    : clients_(clients),
      dialers_(std::move(dialers)),
      budget_(BudgetOf(clients.on_loop(0).options())) {
  Demand::Serve(node, clients, dialers_.size());
  for (size_t loop = 0; loop < dialers_.size(); ++loop) {
    keepers_.push_back(std::make_unique<Keeper>(
        node, Surroundings{clients.on_loop(loop), amqp, *dialers_[loop], budget_, connections_},
        loop, dialers_.size()));
  }
}

void Keepers::Start() {
  for (size_t loop = 0; loop < keepers_.size(); ++loop)
    clients_.on_loop(loop).loop().Post([&keeper = *keepers_[loop]] { keeper.Start(); });
}

void Keepers::Stop(Task done) {
  const auto left = std::make_shared<std::atomic<size_t>>(keepers_.size());
  const auto finish = std::make_shared<Task>(std::move(done));
  for (size_t loop = 0; loop < keepers_.size(); ++loop) {
    clients_.on_loop(loop).loop().Post([&keeper = *keepers_[loop], left, finish] {
      keeper.Stop([left, finish] {
        if (--*left == 0) (*finish)();
      });
    });
  }
}

void Keepers::Report(absl::AnyInvocable<void(std::vector<LinkStatus>)> done) {
  Report(0, {}, std::move(done));
}

void Keepers::Report(size_t loop, std::vector<LinkStatus> statuses,
                     absl::AnyInvocable<void(std::vector<LinkStatus>)> done) {
  if (loop == keepers_.size()) return done(std::move(statuses));
  clients_.on_loop(loop).loop().Post(
      [this, loop, statuses = std::move(statuses), done = std::move(done)]() mutable {
        keepers_[loop]->Describe(statuses);
        Report(loop + 1, std::move(statuses), std::move(done));
      });
}

}  // namespace quorate::links
