#include "simulation/streams/stream_checks.h"

#include "broker/cluster/client/topology_admin.h"
#include "simulation/links/side_vhost.h"
#include "simulation/workload/client_host.h"

namespace quorate::simulation {

namespace {

using Habit = StreamReader::Habit;

constexpr Micros kStreamStep = 50ms;

bool HasStream(ClientHost& host, const StreamLedger& ledger) {
  if (host.gateway().topology().FindQueue(kStreamsVhost, ledger.name()) != nullptr) return true;
  fields::Table arguments;
  arguments.Set("x-queue-type", fields::FieldValue::String("stream"));
  arguments.Set("x-stream-max-segment-size-bytes", fields::FieldValue::Integer(1000));
  if (ledger.forgets()) arguments.Set("x-max-length-bytes", fields::FieldValue::Integer(4000));
  catalog::QueueDeclaration declaration{
      .name = ledger.name(), .durable = true, .arguments = std::string(arguments.bytes())};
  host.gateway().loop().Post([&host, declaration = std::move(declaration)] {
    if (!host.accepts_clients()) return;
    host.loop_clients().admin().DeclareQueue(kStreamsVhost, declaration, /*connection=*/0,
                                             [](const catalog::AdminResult& /*result*/) {});
  });
  return false;
}

}  // namespace

StreamChecks::StreamChecks(World& world, const Scenario& scenario, Fleet& fleet)
    : world_(world),
      scenario_(scenario),
      fleet_(fleet),
      loop_(world, "stream clients", clock_, usage_, 1ms),
      amqp_dialer_(
          world, loop_, [&fleet] { return fleet.ClientHosts(); }, scenario.faults_end_at),
      dialer_(
          world, loop_, [&fleet] { return fleet.ClientHosts(); }, scenario.faults_end_at,
          StreamClient::Serve),
      whole_(world, "whole", /*forgets=*/false),
      recent_(world, "recent", /*forgets=*/true) {
  if (scenario.has_streams) world.Every(kStreamStep, [this] { loop_.Post([this] { Advance(); }); });
}

StreamChecks::~StreamChecks() { loop_.Halt(); }

void StreamChecks::Advance() {
  const std::vector<ClientHost*> hosts = fleet_.ClientHosts();
  ClientHost* host = hosts.empty() ? nullptr : world_.Pick(hosts);
  if (host != nullptr && host->accepts_clients()) {
    if (is_over_) RemoveVhost(*host, kStreamsVhost);
    if (!is_over_ && writers_.empty() && SetUp(*host)) StartClients();
  }
  for (StreamWriter& writer : writers_) writer.Advance();
  for (Tap& writer : amqp_writers_) {
    writer.Advance();
    if (!is_ending_ && world_.OneIn(3)) writer.Publish(whole_.NewBody('a', ++amqp_messages_));
  }
  for (auto* readers : {&readers_, &last_readers_}) {
    for (StreamReader& reader : *readers) reader.Advance();
  }
}

bool StreamChecks::SetUp(ClientHost& host) {
  if (host.gateway().version() < catalog::kStreamsVersion || !EnsureVhost(host, kStreamsVhost))
    return false;
  if (host.gateway().topology().FindUser("guest")->permissions.contains(kStreamsVhost)) {
    const bool has_whole = HasStream(host, whole_);
    return HasStream(host, recent_) && has_whole;
  }
  proto::TopologyCommand command;
  proto::PermissionDefinition& permission = *command.mutable_put_permission();
  permission.set_user("guest");
  permission.set_vhost(kStreamsVhost);
  permission.set_write(".*");
  permission.set_read(".*");
  AskToChange(host, std::move(command));
  return false;
}

void StreamChecks::StartClients() {
  for (StreamLedger* ledger : {&whole_, &recent_}) {
    writers_.emplace_back(world_, dialer_, *ledger, StreamLedger::kNamedWriter);
    readers_.emplace_back(world_, dialer_, *ledger, Habit::kFollows, "follower");
    readers_.emplace_back(world_, dialer_, *ledger, Habit::kJumps, "");
  }
  writers_.emplace_back(world_, dialer_, whole_, 'u');
  for (int i = 0; i < 2; ++i)
    readers_.emplace_back(world_, dialer_, whole_, Habit::kTakesTurns, "group");
  amqp_writers_.emplace_back(
      loop_, amqp_dialer_,
      Tap::Plan{.vhost = kStreamsVhost,
                .queue = whole_.name(),
                .on_confirm = std::bind_front(&StreamLedger::Confirm, &whole_)});
}

std::string StreamChecks::FindUnfinished() {
  if (writers_.empty()) return "they are not set up";
  for (StreamWriter& writer : writers_) writer.Stop();
  if (!std::ranges::all_of(writers_, &StreamWriter::is_done)) return "a writer waits for confirms";
  for (StreamLedger* ledger : {&whole_, &recent_}) {
    if (std::string unseen = ledger->FindUnseen(); !unseen.empty()) return unseen;
  }
  if (const auto turns = std::ranges::count_if(readers_, &StreamReader::has_turn); turns != 1)
    return Text(turns, " readers of a group have the turn");
  if (last_readers_.empty()) {
    for (StreamLedger* ledger : {&whole_, &recent_})
      last_readers_.emplace_back(world_, dialer_, *ledger, Habit::kFollows, "last");
  }
  return std::ranges::all_of(last_readers_, &StreamReader::has_caught_up)
             ? ""
             : "a new reader has not read all";
}

std::string StreamChecks::Conclude() {
  if (!scenario_.has_streams) return "";
  is_ending_ = true;
  if (!is_over_) {
    if (std::string unfinished = FindUnfinished(); !unfinished.empty()) return unfinished;
    whole_.CheckOrder();
    recent_.CheckOrder();
    is_over_ = true;
    writers_.clear();
    amqp_writers_.clear();
    readers_.clear();
    last_readers_.clear();
  }
  return AnyHasVhost(fleet_, kStreamsVhost) ? "they are not deleted" : "";
}

}  // namespace quorate::simulation
