#include <algorithm>
#include <array>
#include <utility>

#include "base/log.h"
#include "broker/management/monitoring/client_json.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

using proto::ClientsQuery;
using proto::SurveyQuestion;

constexpr std::string_view kDefaultReason = "Closed via management plugin";

// About the connections that the path names.
SurveyQuestion QuestionFor(const Call& call, ClientsQuery::Detail detail) {
  SurveyQuestion question;
  question.mutable_clients()->set_detail(detail);
  proto::ConnectionFilter& filter = *question.mutable_clients()->mutable_filter();
  if (const std::string* name = call.Find("connection")) filter.set_name(*name);
  if (const std::string* user = call.Find("user")) filter.set_user(*user);
  if (const std::string* vhost = call.Find("vhost")) filter.set_vhost(*vhost);
  if (const std::string* channel = call.Find("channel")) {
    filter.set_name(channel->substr(0, channel->rfind(" (")));
  }
  return question;
}

// Without `role`, a user has only their own connections.
bool MayTouch(const Call& call, Role role, std::string_view owner) {
  return call.caller().Is(role) || call.caller().name() == owner;
}

HttpResponse NotOwner() { return NotAuthorised("User not authorised to access object"); }

// Why the one connection in the view may not be used.
std::optional<HttpResponse> CheckConnection(const Call& call, Role role, const ClusterView& view) {
  const std::vector<ConnectionEntry> found = ConnectionsIn(view);
  if (found.empty()) return NoSuchObject();
  for (const ConnectionEntry& entry : found) {
    if (!MayTouch(call, role, entry.report->user())) return NotOwner();
  }
  return std::nullopt;
}

std::string SearchedText(const auto& entry) { return entry.name(); }

// People know a connection by the name or the MQTT id that its client gives it.
std::string SearchedText(const ConnectionEntry& entry) {
  const fields::TableView properties(entry.report->client_properties());
  std::string text(entry.name());
  for (const char* key : {"connection_name", "client_id"}) {
    if (const auto given = properties.Find(key).value_or(fields::FieldView()).AsString())
      text += Text(" ", *given);
  }
  return text;
}

template <typename Entry, typename Write>
HttpResponse Render(const Call& call, const std::vector<Entry>& entries, Write write) {
  std::string name;
  return call.listing().Render(
      entries.size(),
      [&](size_t row) -> std::string_view { return name = SearchedText(entries[row]); },
      [&](JsonWriter& out, size_t row) { write(out, entries[row]); });
}

// For the reports of all channels and consumers, and their text, if the other nodes are like this
// one.
size_t RoomForChannels(const Call& call) {
  const Broker& broker = call.broker();
  return 8 * broker.clients.memory().object_bytes;
}

template <ClientsQuery::Detail kDetail>
Outcome ListOwnOrAll(Call& call) {
  const size_t room = kDetail == ClientsQuery::CHANNELS ? RoomForChannels(call) : 0;
  if (!call.has_room() && !call.HasRoom(room)) return call.RetryWithRoom(room);
  SurveyQuestion question = QuestionFor(call, kDetail);
  const std::string* user = call.Find("user");
  if (user != nullptr && !MayTouch(call, Role::kMonitor, *user)) return NotOwner();
  if (!call.caller().Is(Role::kMonitor)) {
    question.mutable_clients()->mutable_filter()->set_user(call.caller().name());
  }
  return call.Survey(question, [&call](const ClusterView& view) {
    return kDetail == ClientsQuery::CHANNELS ? Render(call, ChannelsIn(view), WriteChannel)
                                             : Render(call, ConnectionsIn(view), WriteConnection);
  });
}

Outcome ShowConnection(Call& call) {
  return call.Survey(
      QuestionFor(call, ClientsQuery::CONNECTIONS), [&call](const ClusterView& view) {
        if (auto refusal = CheckConnection(call, Role::kMonitor, view)) return *std::move(refusal);
        return call.listing().RenderOne(
            [&](JsonWriter& out) { WriteConnection(out, ConnectionsIn(view).front()); });
      });
}

Outcome ListChannelsOfConnection(Call& call) {
  return call.Survey(QuestionFor(call, ClientsQuery::CHANNELS), [&call](const ClusterView& view) {
    if (auto refusal = CheckConnection(call, Role::kMonitor, view)) return *std::move(refusal);
    return Render(call, ChannelsIn(view), WriteChannel);
  });
}

Outcome ShowChannel(Call& call) {
  SurveyQuestion question = QuestionFor(call, ClientsQuery::CHANNELS);
  question.set_queues(SurveyQuestion::WITH_ACTIVE_CONSUMER);
  return call.Survey(question, [&call](const ClusterView& view) {
    if (auto refusal = CheckConnection(call, Role::kMonitor, view)) return *std::move(refusal);
    const std::vector<ChannelEntry> channels = ChannelsIn(view);
    const auto channel = std::ranges::find(channels, call["channel"], &ChannelEntry::name);
    if (channel == channels.end()) return NoSuchObject();
    return call.listing().RenderOne([&](JsonWriter& out) {
      WriteChannel(out, *channel);
      out.ArrayMember("consumer_details", [&] {
        for (const proto::ConsumerReport& consumer : channel->report->consumers()) {
          out.Value([&] { WriteConsumer(out, {*channel, &consumer}, view); });
        }
      });
    });
  });
}

Outcome ListConsumers(Call& call) {
  const size_t room = RoomForChannels(call);
  if (!call.has_room() && !call.HasRoom(room)) return call.RetryWithRoom(room);
  SurveyQuestion question = QuestionFor(call, ClientsQuery::CHANNELS);
  question.set_queues(SurveyQuestion::WITH_ACTIVE_CONSUMER);
  if (const proto::SurveyQuestion::Scope scope = call.SurveyScope(); scope.vhosts_size() == 1) {
    question.mutable_clients()->mutable_filter()->set_vhost(scope.vhosts(0));
  }
  return call.Survey(question, [&call](const ClusterView& view) {
    std::vector<ConsumerEntry> consumers = ConsumersIn(view);
    std::erase_if(consumers, [&](const ConsumerEntry& entry) {
      return !call.caller().MaySee(entry.channel.connection.report->vhost());
    });
    return Render(call, consumers, [&](JsonWriter& out, const ConsumerEntry& entry) {
      WriteConsumer(out, entry, view);
    });
  });
}

// Of the connections that speak the stream protocol, and that the caller may see.
enum class StreamClients : uint8_t { kConnections, kPublishers, kSubscriptions };

HttpResponse RenderStreamPublishers(const Call& call,
                                    const std::vector<ConnectionEntry>& connections) {
  struct PublisherEntry {
    std::string name() const { return report->stream(); }

    ConnectionEntry connection;
    const proto::StreamPublisherReport* report = nullptr;
  };
  const std::string* stream = call.Find("name");
  std::vector<PublisherEntry> publishers;
  for (const ConnectionEntry& connection : connections) {
    for (const proto::StreamPublisherReport& report : connection.report->publishers()) {
      if (stream == nullptr || report.stream() == *stream)
        publishers.push_back({connection, &report});
    }
  }
  return Render(call, publishers, [](JsonWriter& out, const PublisherEntry& entry) {
    WriteStreamPublisher(out, entry.connection, *entry.report);
  });
}

template <StreamClients kWanted>
Outcome ListStreamClients(Call& call) {
  const size_t room = RoomForChannels(call);
  if (!call.has_room() && !call.HasRoom(room)) return call.RetryWithRoom(room);
  SurveyQuestion question = QuestionFor(call, ClientsQuery::CONNECTIONS);
  if (kWanted == StreamClients::kSubscriptions)
    question.set_queues(SurveyQuestion::WITH_ACTIVE_CONSUMER);
  if (!call.caller().Is(Role::kMonitor))
    question.mutable_clients()->mutable_filter()->set_user(call.caller().name());
  return call.Survey(question, [&call](const ClusterView& view) {
    std::vector<ConnectionEntry> connections = ConnectionsIn(view);
    std::erase_if(connections,
                  [](const ConnectionEntry& entry) { return !entry.report->speaks_streams(); });
    if (connections.empty() && call.Find("connection") != nullptr) return NoSuchObject();
    if (kWanted == StreamClients::kConnections) return Render(call, connections, WriteConnection);
    if (kWanted == StreamClients::kPublishers) return RenderStreamPublishers(call, connections);
    return Render(call, ConsumersIn(view), [&](JsonWriter& out, const ConsumerEntry& entry) {
      WriteSubscription(out, entry, view);
    });
  });
}

// Only AMQP 1.0 has them.
Outcome ListSessions(Call& call) {
  return call.Survey(QuestionFor(call, ClientsQuery::CHANNELS), [&call](const ClusterView& view) {
    if (auto refusal = CheckConnection(call, Role::kMonitor, view)) return *std::move(refusal);
    const auto& sessions = ConnectionsIn(view).front().report->sessions();
    return call.listing().Render(
        sessions.size(), [](size_t /*row*/) { return std::string_view(); },
        [&](JsonWriter& out, size_t row) { WriteSession(out, sessions[static_cast<int>(row)]); });
  });
}

// One connection, or all of a user's.
Outcome CloseConnections(Call& call) {
  const std::string* user = call.Find("user");
  if (user != nullptr && !MayTouch(call, Role::kAdministrator, *user)) return NotOwner();
  SurveyQuestion question = QuestionFor(call, ClientsQuery::CONNECTIONS);
  SurveyQuestion::Close& close = *question.mutable_close();
  *close.mutable_filter() = question.clients().filter();
  if (!call.caller().Is(Role::kAdministrator))
    close.mutable_filter()->set_user(call.caller().name());
  const std::string_view reason =
      call.target().Parameter("reason").value_or(call.request().Header("x-reason"));
  close.set_reason(std::string(reason.empty() ? kDefaultReason : reason));
  return call.Survey(question, [&call, user](const ClusterView& view) {
    return user != nullptr ? Done()
                           : CheckConnection(call, Role::kAdministrator, view).value_or(Done());
  });
}

constexpr auto kClientRoutes = std::to_array<Route>({
    Paged({"GET", "connections", Role::kManagement, ListOwnOrAll<ClientsQuery::CONNECTIONS>}),
    InTurn({"GET", "vhosts/{vhost}/connections", Role::kManagement,
            ListOwnOrAll<ClientsQuery::CONNECTIONS>}),
    InTurn({"GET", "connections/username/{user}", Role::kManagement,
            ListOwnOrAll<ClientsQuery::CONNECTIONS>}),
    {"DELETE", "connections/username/{user}", Role::kManagement, CloseConnections},
    InTurn({"GET", "connections/{connection}", Role::kManagement, ShowConnection}),
    {"DELETE", "connections/{connection}", Role::kManagement, CloseConnections},
    InTurn(
        {"GET", "connections/{connection}/channels", Role::kManagement, ListChannelsOfConnection}),
    Paged({"GET", "channels", Role::kManagement, ListOwnOrAll<ClientsQuery::CHANNELS>}),
    InTurn({"GET", "vhosts/{vhost}/channels", Role::kManagement,
            ListOwnOrAll<ClientsQuery::CHANNELS>}),
    InTurn({"GET", "channels/{channel}", Role::kManagement, ShowChannel}),
    InTurn({"GET", "consumers", Role::kManagement, ListConsumers}),
    InTurn({"GET", "connections/{connection}/consumers", Role::kManagement, ListConsumers}),
    InTurn({"GET", "connections/{connection}/sessions", Role::kManagement, ListSessions}),
    InTurn({"GET", "consumers/{vhost}", Role::kManagement, ListConsumers}),
    Paged({"GET", "stream/connections", Role::kManagement,
           ListStreamClients<StreamClients::kConnections>}),
    Paged({"GET", "stream/connections/{vhost}", Role::kManagement,
           ListStreamClients<StreamClients::kConnections>}),
    InTurn({"GET", "stream/connections/{vhost}/{connection}", Role::kManagement, ShowConnection}),
    {"DELETE", "stream/connections/{vhost}/{connection}", Role::kManagement, CloseConnections},
    InTurn({"GET", "stream/connections/{vhost}/{connection}/publishers", Role::kManagement,
            ListStreamClients<StreamClients::kPublishers>}),
    InTurn({"GET", "stream/connections/{vhost}/{connection}/consumers", Role::kManagement,
            ListStreamClients<StreamClients::kSubscriptions>}),
    InTurn({"GET", "stream/publishers", Role::kManagement,
            ListStreamClients<StreamClients::kPublishers>}),
    InTurn({"GET", "stream/publishers/{vhost}", Role::kManagement,
            ListStreamClients<StreamClients::kPublishers>}),
    InTurn({"GET", "stream/publishers/{vhost}/{name}", Role::kManagement,
            ListStreamClients<StreamClients::kPublishers>}),
    InTurn({"GET", "stream/consumers", Role::kManagement,
            ListStreamClients<StreamClients::kSubscriptions>}),
    InTurn({"GET", "stream/consumers/{vhost}", Role::kManagement,
            ListStreamClients<StreamClients::kSubscriptions>}),

});

}  // namespace

std::span<const Route> ClientRoutes() { return kClientRoutes; }

}  // namespace quorate::management
