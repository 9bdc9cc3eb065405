#include "broker/session/clients.h"

#include <atomic>
#include <span>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/coding.h"
#include "base/log.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/topology_admin.h"
#include "broker/cluster/node.h"
#include "broker/session/census.h"
#include "broker/session/connection.h"
#include "broker/session/herald.h"
#include "broker/session/journal.h"
#include "broker/session/registries.h"
#include "broker/session/stream_feed.h"
#include "broker/session/stream_unpacker.h"
#include "broker/session/tenant_survey.h"
#include "broker/session/topology_events.h"

namespace quorate::session {
namespace {

constexpr Duration kCensusLimit = std::chrono::seconds(1);

bool Selects(const proto::ConnectionFilter& filter, const Connection& connection) {
  const ClientInfo& client = connection.info();
  return connection.open() && (!filter.has_name() || filter.name() == client.name()) &&
         (!filter.has_user() || filter.user() == client.user) &&
         (!filter.has_vhost() || filter.vhost() == client.vhost);
}

// Takes `value` to each loop in turn for `step`, and then gives it to `done`.
template <typename Value, typename Step, typename Done>
void Tour(std::span<const std::unique_ptr<LoopClients>> loops, Value value, Step step, Done done) {
  if (loops.empty()) return done(std::move(value));
  loops.front()->loop().Post(
      [loops, value = std::move(value), step = std::move(step), done = std::move(done)]() mutable {
        step(*loops.front(), value);
        Tour(loops.subspan(1), std::move(value), std::move(step), std::move(done));
      });
}

std::unique_ptr<Census> JoinCensus(cluster::Node& node) {
  const auto ask = [&node](std::string question, Census::OnAnswers done) {
    auto gather = [done =
                       std::move(done)](const std::vector<cluster::MemberAnswer>& members) mutable {
      std::vector<SharedBytes> answers;
      for (const auto& [member, answer] : members) {
        if (answer) answers.push_back(*answer);
      }
      done(answers);
    };
    node.Ask(std::move(question), kCensusLimit, std::move(gather), cluster::Subject::kCensus);
  };
  auto census = std::make_unique<Census>(node.gateway(0).Random(), ask);
  node.SetResponder([&here = *census](const SharedBytes& question,
                                      auto answer) { answer(here.Answer(question.view())); },
                    cluster::Subject::kCensus);
  return census;
}

}  // namespace

Client::Client(LoopClients& clients) : clients_(clients), number_(++clients.last_number_) {}

void Client::ScheduleTurn() {
  has_turn_ = true;
  if (clients_.scheduled_.empty()) clients_.PostTurns();
  clients_.scheduled_.push_back(this);
}

class LoopClients::Receiver final : public cluster::GatewayObserver {
 public:
  explicit Receiver(LoopClients& clients) : clients_(clients), events_(clients) {}

  void OnStateChanged() override { clients_.OnStateChanged(); }
  void OnSenderEnded(std::string_view reason) override { clients_.OnSenderEnded(reason); }
  catalog::TopologyObserver* topology_observer() override { return &events_; }

 private:
  LoopClients& clients_;
  TopologyEvents events_;
};

LoopClients::LoopClients(cluster::Gateway& gateway, Census& census, Tenants& tenants,
                         MemoryBudget& memory, const Options& options)
    : gateway_(gateway),
      loop_(gateway.loop()),
      topology_(gateway.topology()),
      census_(census),
      tenants_(tenants),
      memory_(memory),
      options_(options),
      receiver_(std::make_unique<Receiver>(*this)),
      admin_(std::make_unique<cluster::TopologyAdmin>(gateway)),
      herald_(std::make_unique<Herald>(*this)),
      journal_(std::make_unique<Journal>(*this)),
      registries_(std::make_unique<Registries>(*this)),
      stream_feeds_(std::make_unique<StreamFeeds>(*this)),
      stream_unpacker_(std::make_unique<StreamUnpacker>()) {
  gateway.SetObserver(receiver_.get());
}

LoopClients::~LoopClients() = default;

std::string LoopClients::RandomName() const {
  std::string random;
  PutFixed(random, gateway_.Random());
  PutFixed(random, gateway_.Random());
  return absl::WebSafeBase64Escape(random);
}

std::vector<std::string> LoopClients::NodesOf(GroupId shard) const {
  return gateway_.NodesOf(shard);
}

bool LoopClients::serving() const { return gateway_.serving(); }

std::string_view LoopClients::alarm() const { return gateway_.alarm(); }

void LoopClients::AddConnection(std::unique_ptr<Connection> connection) {
  CHECK(takes_connections());
  const uint64_t number = connection->number();
  connections_.emplace(number, std::move(connection));
  StartTicking();
}

void LoopClients::AddRequest(std::unique_ptr<Client> request) {
  const uint64_t number = request->number();
  requests_.emplace(number, std::move(request));
}

void LoopClients::DescribeConnections(const proto::ClientsQuery& query,
                                      proto::ClientsReport& report) {
  if (query.with_exchanges()) tallies_.DescribeExchanges(topology_, report);
  if (query.detail() == proto::ClientsQuery::TOTALS) return;
  absl::btree_set<QueueRef> queues;
  if (query.queue_id() != 0)
    queues.insert({GroupId(query.queue_shard()), QueueId(query.queue_id())});
  for (int i = 0; i + 1 < query.queues_size(); i += 2)
    queues.insert({GroupId(query.queues(i)), QueueId(query.queues(i + 1))});
  for (const auto& [number, connection] : connections_) {
    if (!Selects(query.filter(), *connection)) continue;
    if (!queues.empty() && !connection->ConsumesFrom(queues)) continue;
    connection->Describe(*report.add_connections(),
                         query.detail() == proto::ClientsQuery::CHANNELS);
  }
}

size_t LoopClients::Close(const proto::ConnectionFilter& filter, std::string_view reason) {
  size_t count = 0;
  for (const auto& [number, connection] : connections_) {
    if (!Selects(filter, *connection)) continue;
    connection->Expel(reason);
    ++count;
  }
  return count;
}

void LoopClients::SetDrained(bool is_drained) {
  is_drained_ = is_drained;
  if (!is_drained) return;
  for (const auto& [number, connection] : connections_)
    connection->Expel("Node was put into maintenance mode");
}

void LoopClients::Shutdown(Task done) {
  shutting_down_ = true;
  on_shut_down_ = std::move(done);
  for (const auto& [number, connection] : connections_) connection->Shutdown();
  PostTurns();
}

void LoopClients::OnStateChanged() {
  stream_feeds_->Resume();
  for (const auto& [number, connection] : connections_) connection->RequestTurn();
}

void LoopClients::OnSenderEnded(std::string_view reason) {
  herald_->OnSenderEnded();
  journal_->OnSenderEnded();
  registries_->OnSenderEnded();
  if (!connections_.empty()) LogWarning("closing ", connection_count(), " connections: ", reason);
  for (const auto& [number, connection] : connections_) connection->Abort(reason);
  for (const auto& [number, request] : requests_) request->Abort(reason);
}

void LoopClients::PostTurns() {
  loop_.Post(lifetime_.Guard([this] { RunTurns(); }));
}

void LoopClients::RunTurns() {
  const Instant end = loop_.Now() + kSlice;
  const std::vector<Client*> due = std::exchange(scheduled_, {});
  for (auto turn = due.begin(); turn != due.end(); ++turn) {
    if (turn != due.begin() && loop_.Now() >= end) {
      if (scheduled_.empty()) PostTurns();
      scheduled_.insert(scheduled_.begin(), turn, due.end());
      break;
    }
    Client* client = *turn;
    const Client::Next next = client->TakeTurn();
    if (next == Client::Next::kDestroy) {
      const uint64_t number = client->number();
      if (connections_.erase(number) == 0) requests_.erase(number);
      continue;
    }
    client->has_turn_ = false;
    if (next == Client::Next::kAnotherTurn) client->RequestTurn();
  }
  if (connections_.empty() && on_shut_down_) std::exchange(on_shut_down_, nullptr)();
}

void LoopClients::StartTicking() {
  if (connections_.empty() || std::exchange(ticking_, true)) return;
  loop_.PostAfter(kTick, lifetime_.Guard([this] { Tick(); }));
}

void LoopClients::Tick() {
  ticking_ = false;
  ++ticks_;
  constexpr uint64_t kTicksOfPoll = std::chrono::seconds(10) / kTick;
  absl::erase_if(polled_, [&](const auto& poll) { return ticks_ - poll.second > kTicksOfPoll; });
  tallies_.RetireDeleted(topology_);
  stream_unpacker_->Shrink();
  for (const auto& [number, connection] : connections_) connection->Tick();
  StartTicking();
}

Clients::Clients(cluster::Node& node, size_t loops, Options options)
    : options_(std::move(options)),
      census_(JoinCensus(node)),
      tenants_(std::make_unique<Tenants>(node.gateway(0).Random())),
      tenant_survey_(std::make_unique<TenantSurvey>(node, loops, *tenants_)),
      memory_(options_.memory_limit, options_.disk_free_limit) {
  CHECK(options_.max_message_size <= Options::kLargestMessageSize);
  for (size_t loop = 0; loop < loops; ++loop) {
    loops_.push_back(
        std::make_unique<LoopClients>(node.gateway(loop), *census_, *tenants_, memory_, options_));
  }
}

Clients::~Clients() = default;

void Clients::Report(proto::ClientsQuery query,
                     absl::AnyInvocable<void(proto::ClientsReport)> done) {
  struct Findings {
    Tallies tallies;
    proto::ClientsReport report;
  };
  Tour(
      loops_, Findings(),
      [query = std::move(query)](LoopClients& clients, Findings& findings) {
        clients.tallies().RetireDeleted(clients.topology());
        findings.tallies.Add(clients.tallies());
        clients.DescribeConnections(query, findings.report);
      },
      [done = std::move(done)](Findings findings) mutable {
        findings.tallies.Describe(findings.report);
        done(std::move(findings.report));
      });
}

void Clients::Close(proto::ConnectionFilter filter, std::string reason,
                    absl::AnyInvocable<void(size_t)> done) {
  Tour(
      loops_, size_t{0},
      [filter = std::move(filter), reason = std::move(reason)](
          LoopClients& clients, size_t& count) { count += clients.Close(filter, reason); },
      std::move(done));
}

void Clients::SetDrained(bool is_drained, Task done) {
  is_drained_ = is_drained;
  Tour(
      loops_, is_drained, [](LoopClients& clients, bool value) { clients.SetDrained(value); },
      [done = std::move(done)](bool /*value*/) mutable { done(); });
}

void Clients::Shutdown(Task done) {
  struct Countdown {
    std::atomic<size_t> left;
    Task done;
  };
  const auto countdown = std::make_shared<Countdown>();
  countdown->left = loops_.size();
  countdown->done = std::move(done);
  for (const std::unique_ptr<LoopClients>& clients : loops_) {
    clients->loop().Post([&target = *clients, countdown] {
      target.Shutdown([countdown] {
        if (--countdown->left == 0) countdown->done();
      });
    });
  }
}

}  // namespace quorate::session
