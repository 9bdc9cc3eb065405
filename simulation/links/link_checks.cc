#include "simulation/links/link_checks.h"

#include "broker/auth/grants.h"
#include "broker/cluster/client/topology_admin.h"
#include "broker/links/settings/settings.h"
#include "simulation/workload/client_host.h"

namespace quorate::simulation {

namespace {

using fields::FieldValue;
using proto::LinkDefinition;

constexpr const char* kNear = "near";
constexpr const char* kFar = "far";
constexpr const char* kNearUri = "amqp:///near";
constexpr const char* kFarUri = "amqp://elsewhere/far";
constexpr Micros kLinkStep = 50ms;
// A run must have carried this many, even if it was set up only after the faults.
constexpr size_t kFewestCarried = 5;

fields::Table TableOf(std::initializer_list<std::pair<const char*, const char*>> members) {
  fields::Table table;
  for (const auto& [name, text] : members) table.Set(name, FieldValue::String(text));
  return table;
}

}  // namespace

LinkChecks::LinkChecks(World& world, const Scenario& scenario, Fleet& fleet)
    : world_(world),
      scenario_(scenario),
      fleet_(fleet),
      loop_(world, "taps", clock_, usage_, 1ms),
      dialer_(
          world, loop_, [&fleet] { return fleet.ClientHosts(); }, /*breaks_until=*/0us),
      migrates_(world.OneIn(3)),
      undoes_(world.OneIn(4)),
      migration_ends_at_(world.Between(scenario.faults_end_at / 2, scenario.faults_end_at)) {
  if (scenario.has_links) world.Every(kLinkStep, [this] { loop_.Post([this] { Advance(); }); });
}

LinkChecks::~LinkChecks() { loop_.Halt(); }

void LinkChecks::Advance() {
  const std::vector<ClientHost*> hosts = fleet_.ClientHosts();
  ClientHost* host = hosts.empty() ? nullptr : world_.Pick(hosts);
  if (!is_over_ && host != nullptr && host->accepts_clients() && world_.now() >= asks_at_) {
    if (!is_set_up_) {
      is_set_up_ = SetUp(*host);
    } else if (migrates_) {
      SteerMigration(*host);
    } else if (!is_ending_ && world_.OneIn(40)) {
      Disturb(*host);
    }
  }
  for (Tap& consumer : consumers_) consumer.Advance();
  for (Tap& publisher : publishers_) {
    publisher.Advance();
    if (is_ending_ && received_.size() >= kFewestCarried) continue;
    for (uint64_t count = world_.Pick({0, 0, 1, 4}); count > 0; --count)
      publisher.Publish(Text(++published_));
  }
}

void LinkChecks::Send(ClientHost& host, proto::TopologyCommand command) {
  asks_at_ = world_.now() + kLinkStep;
  host.gateway().loop().Post([&host, command = std::move(command)] {
    if (host.accepts_clients())
      host.loop_clients().admin().Change(command, [](const catalog::AdminResult& /*result*/) {});
  });
}

bool LinkChecks::HasQueue(ClientHost& host, const char* vhost, std::string_view name,
                          bool is_brokers_own) {
  if (host.gateway().topology().FindQueue(vhost, name) != nullptr) return true;
  host.gateway().loop().Post([=, &host] {
    if (!host.accepts_clients()) return;
    host.loop_clients().admin().DeclareQueue(
        vhost, {.name = std::string(name), .durable = true, .is_brokers_own = is_brokers_own},
        /*connection=*/0, [](const catalog::AdminResult& /*result*/) {});
  });
  return false;
}

bool LinkChecks::HasExchange(ClientHost& host, const char* vhost, const char* name) {
  if (host.gateway().topology().FindExchange(vhost, name) != nullptr) return true;
  proto::TopologyCommand command;
  proto::ExchangeDefinition& exchange = *command.mutable_declare_exchange();
  exchange.set_vhost(vhost);
  exchange.set_name(name);
  exchange.set_type("fanout");
  exchange.set_durable(true);
  Send(host, std::move(command));
  return false;
}

bool LinkChecks::HasLink(ClientHost& host, LinkDefinition::Component component, const char* name,
                         const fields::Table& value) {
  const catalog::LinkKey key = component == LinkDefinition::BRIDGE
                                   ? catalog::LinkKey::OfBridge(kNear)
                                   : catalog::LinkKey{kNear, component, name};
  if (host.gateway().topology().FindLink(key) != nullptr) return true;
  proto::TopologyCommand command;
  LinkDefinition& link = *command.mutable_put_link();
  link.set_vhost(key.vhost);
  link.set_component(component);
  link.set_name(key.name);
  links::SetValue(link, FieldValue::Nested(value.view()));
  *link.mutable_maker() =
      session::Principal(host.gateway().topology(),
                         std::make_shared<auth::Grants>(auth::Grants::Everything("operator")))
          .AsMaker();
  Send(host, std::move(command));
  return false;
}

// first -> far's second -> far's news -> news -> third -> far's fourth -> last.
bool LinkChecks::HasChain(ClientHost& host) {
  const catalog::Topology& topology = host.gateway().topology();
  const auto shovel = [&](const char* name, fields::Table value) {
    return HasLink(host, LinkDefinition::SHOVEL, name,
                   value.Set("src-prefetch-count", FieldValue::Integer(world_.Pick({1, 5, 1000}))));
  };
  // Each asks for its own, so that they are made side by side.
  const std::array have = {HasQueue(host, kNear, "first"),
                           HasQueue(host, kNear, "third"),
                           HasQueue(host, kNear, "last"),
                           HasExchange(host, kFar, "news"),
                           HasExchange(host, kNear, "news"),
                           shovel("out", TableOf({{"src-uri", kNearUri},
                                                  {"src-queue", "first"},
                                                  {"dest-uri", kFarUri},
                                                  {"dest-queue", "second"}})),
                           shovel("across", TableOf({{"src-uri", kFarUri},
                                                     {"src-queue", "second"},
                                                     {"dest-uri", kFarUri},
                                                     {"dest-exchange", "news"}})),
                           shovel("within", TableOf({{"src-uri", kNearUri},
                                                     {"src-queue", "third"},
                                                     {"dest-uri", "amqp:///far"},
                                                     {"dest-queue", "fourth"}})),
                           HasLink(host, LinkDefinition::UPSTREAM, "far",
                                   TableOf({{"uri", kFarUri}, {"queue", "fourth"}}))};
  if (std::ranges::count(have, false) > 0) return false;
  if (topology.Bindings(kNear).empty()) {
    proto::TopologyCommand command;
    proto::BindingDefinition& binding = *command.mutable_bind();
    binding.set_vhost(kNear);
    binding.set_source("news");
    binding.set_destination("third");
    Send(host, std::move(command));
  }
  if (topology.Policies(catalog::PolicyKind::kUser, kNear).empty()) {
    proto::TopologyCommand command;
    proto::PolicyDefinition& policy = *command.mutable_put_policy();
    policy.set_vhost(kNear);
    policy.set_name("federate");
    policy.set_pattern("^(news|last)$");
    policy.set_definition(TableOf({{"federation-upstream", "far"}}).bytes());
    Send(host, std::move(command));
  }
  // Until then, what is published there is rightly dropped.
  return !topology.BindingsFrom(*topology.FindExchange(kFar, "news")).empty();
}

bool LinkChecks::SetUp(ClientHost& host) {
  if (host.gateway().version() < catalog::kLinksVersion) return false;
  for (const char* vhost : {kNear, kFar}) {
    if (host.gateway().topology().HasVhost(vhost)) continue;
    proto::TopologyCommand command;
    command.mutable_put_vhost()->set_name(vhost);
    Send(host, std::move(command));
    return false;
  }
  if (!migrates_) {
    if (!HasChain(host)) return false;
    AddPublisher(kNear, "first");
    AddConsumer(kNear, "last");
    return true;
  }
  if (!HasQueue(host, kNear, "work") || !HasQueue(host, kFar, "work") ||
      !HasQueue(host, kNear, catalog::kBridgeQueue, /*is_brokers_own=*/true) ||
      !HasLink(host, LinkDefinition::BRIDGE, "", TableOf({{"uri", kFarUri}})))
    return false;
  for (const char* vhost : {kNear, kFar}) AddPublisher(vhost, "work");
  return true;
}

void LinkChecks::Disturb(ClientHost& host) {
  const catalog::Links& links = host.gateway().topology().links();
  proto::LinkChange change = catalog::ChangeOf(
      std::next(links.begin(), static_cast<int>(world_.Below(links.size())))->first);
  change.set_restart(true);
  world_.Count("links restarted");
  Send(host, catalog::CommandOf(std::move(change)));
}

void LinkChecks::SteerMigration(ClientHost& host) {
  const catalog::LinkKey key = catalog::LinkKey::OfBridge(kNear);
  phase_ = host.gateway().topology().FindLink(key)->phase();
  if (phase_ > LinkDefinition::BRIDGING) return;
  if (phase_ == LinkDefinition::PREPARING || world_.now() < migration_ends_at_) {
    if (!world_.OneIn(15)) return;
    world_.OneIn(2) && !consumers_.empty() ? consumers_.pop_front()
                                           : AddConsumer(world_.Pick({kNear, kFar}), "work");
    return;
  }
  const char* staying = undoes_ ? kFar : kNear;
  for (std::list<Tap>* taps : {&publishers_, &consumers_})
    taps->remove_if([&](const Tap& tap) { return tap.vhost() != staying; });
  if (consumers_.empty()) AddConsumer(staying, "work");
  proto::LinkChange change = catalog::ChangeOf(key);
  change.set_phase(undoes_ ? LinkDefinition::UNDOING : LinkDefinition::DRAINING);
  Send(host, catalog::CommandOf(std::move(change)));
}

void LinkChecks::AddPublisher(const char* vhost, const char* queue) {
  publishers_.emplace_back(
      loop_, dialer_,
      Tap::Plan{.vhost = vhost, .queue = queue, .on_confirm = [this](const std::string& body) {
                  if (!received_.contains(body)) owed_.insert(body);
                }});
}

void LinkChecks::AddConsumer(const char* vhost, const char* queue) {
  consumers_.emplace_back(loop_, dialer_,
                          Tap::Plan{vhost, queue, std::bind_front(&LinkChecks::OnDelivery, this)});
}

void LinkChecks::OnDelivery(const links::Cargo& cargo) {
  owed_.erase(cargo.body);
  if (received_.insert(cargo.body).second)
    return world_.Count(migrates_ ? "messages over a bridge" : "messages over a chain of links");
  // A bridge may fetch what a consumer on the other side has held.
  const bool may_have_lost_marks =
      is_over_ && (scenario_.has_disaster || scenario_.has_lost_shards);
  if (!cargo.redelivered && !migrates_ && !may_have_lost_marks)
    world_.Fail("a link has doubled message ", cargo.body);
}

std::string LinkChecks::Conclude() {
  if (!scenario_.has_links) return "";
  is_ending_ = true;
  if (received_.size() < kFewestCarried)
    return is_set_up_ ? "they carry nothing" : "they are not set up";
  if (migrates_ && phase_ < LinkDefinition::SWITCHED)
    return "the migration is " + LinkDefinition::Phase_Name(phase_);
  if (!owed_.empty())
    return Text(owed_.size(), " messages have not arrived, such as ", *owed_.begin());
  is_over_ = true;
  publishers_.clear();
  return "";
}

}  // namespace quorate::simulation
