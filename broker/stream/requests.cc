#include "broker/stream/requests.h"

#include "absl/strings/numbers.h"
#include "base/client_log.h"
#include "broker/session/super_streams.h"

namespace quorate::stream {

namespace {

// The protocol spells each argument without its "x-", and every value as text. Others are ignored.
std::string ArgumentsOf(const Pairs& given) {
  using fields::FieldValue;
  fields::Table arguments;
  for (const auto& [name, text] : given) {
    int64_t number = 0;
    if (name == "max-age" || name == "queue-leader-locator") {
      arguments.Set(Text("x-", name), FieldValue::String(text));
    } else if (name == "max-length-bytes" || name == "stream-max-segment-size-bytes" ||
               name == "stream-filter-size-bytes" || name == "initial-cluster-size") {
      arguments.Set(Text("x-", name), absl::SimpleAtoi(ToAbsl(text), &number)
                                          ? FieldValue::Integer(number)
                                          : FieldValue::String(text));
    }
  }
  return arguments.Set("x-queue-type", FieldValue::String("stream")).bytes();
}

net::Endpoint EndpointOf(std::string_view address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  std::ignore = absl::SimpleAtoi(ToAbsl(address.substr(colon + 1)), &port);
  const std::string_view host = address.substr(0, colon);
  return {std::string(host.starts_with('[') ? host.substr(1, host.size() - 2) : host),
          static_cast<uint16_t>(port)};
}

}  // namespace

bool Requests::Handle(FrameReader& frame) {
  switch (frame.key()) {
    case Key::kCreate:
      Create(frame);
      break;
    case Key::kDelete:
      Delete(frame);
      break;
    case Key::kCreateSuperStream:
      CreateSuperStream(frame);
      break;
    case Key::kDeleteSuperStream:
      DeleteSuperStream(frame);
      break;
    case Key::kMetadata:
      DescribeStreams(frame);
      break;
    case Key::kRoute:
    case Key::kPartitions:
      ListPartitions(frame);
      break;
    case Key::kStoreOffset:
      StoreOffset(frame);
      break;
    case Key::kQueryOffset:
      QueryBookmark(frame, proto::Bookmark::OFFSET);
      break;
    case Key::kQuerySequence:
      QueryBookmark(frame, proto::Bookmark::SEQUENCE);
      break;
    case Key::kStreamStats:
      QueryStatistics(frame);
      break;
    default:
      return false;
  }
  return true;
}

session::Session::Callback Requests::AnswerChange(Key key, uint32_t correlation, Code unchanged) {
  return host_.Await(Host::Order::kStrict, [this, key, correlation,
                                            unchanged](const catalog::AdminResult& result) {
    result.error || result.changed ? host_.Respond(key, correlation, result.error)
                                   : host_.Respond(key, correlation, unchanged);
    if (unchanged == Code::kNoStream) on_deleted_();
  });
}

void Requests::Create(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  const std::string name = catalog::CleanName(frame.String());
  const Pairs arguments = frame.StringPairs();
  if (!host_.IsWhole(frame)) return;
  session::Session::Callback answer = AnswerChange(Key::kCreate, correlation, Code::kStreamExists);
  if (!catalog::IsName(name) || !fields::IsUtf8(name) || catalog::IsReserved(name)) {
    return answer({PreconditionFailed(
        "a stream's name must be UTF-8 of 1 to 255 bytes, and not begin with amq.")});
  }
  host_.session().DeclareQueue({.name = name, .durable = true, .arguments = ArgumentsOf(arguments)},
                               std::move(answer));
}

void Requests::Delete(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  const std::string_view name = frame.String();
  if (!host_.IsWhole(frame)) return;
  session::Session::Callback answer = AnswerChange(Key::kDelete, correlation, Code::kNoStream);
  if (host_.streams().Find(name) != nullptr)
    return host_.session().DeleteQueue(name, {}, std::move(answer));
  answer({host_.session().rights().CheckConfigure(
      catalog::Resource::OfQueue(host_.session().vhost(), name))});
}

void Requests::CreateSuperStream(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  session::SuperStream wanted{.name = std::string(frame.String())};
  const std::vector<std::string_view> streams = frame.Strings();
  const std::vector<std::string_view> keys = frame.Strings();
  wanted.arguments = ArgumentsOf(frame.StringPairs());
  if (!host_.IsWhole(frame)) return;
  session::Session::Callback answer =
      AnswerChange(Key::kCreateSuperStream, correlation, Code::kStreamExists);
  if (streams.size() != keys.size())
    return answer({PreconditionFailed("a super stream needs as many binding keys as partitions")});
  for (size_t i = 0; i < streams.size(); ++i)
    wanted.partitions.push_back({std::string(streams[i]), std::string(keys[i])});
  session::CreateSuperStream(host_.session(), std::move(wanted), std::move(answer));
}

void Requests::DeleteSuperStream(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  const std::string_view name = frame.String();
  if (!host_.IsWhole(frame)) return;
  session::DeleteSuperStream(host_.session(), std::string(name),
                             AnswerChange(Key::kDeleteSuperStream, correlation, Code::kNoStream));
}

// Every node serves every stream, so this only steers clients to where the data is.
void Requests::DescribeStreams(FrameReader& frame) {
  constexpr uint16_t kNoLeader = 0xffff;
  const auto correlation = frame.Fixed<uint32_t>();
  const std::vector<std::string_view> names = frame.Strings();
  if (!host_.IsWhole(frame)) return;

  const std::string own_address = host_.advertised().ToText();
  std::vector<std::string> nodes;
  // For each stream, positions in `nodes`.
  std::vector<std::vector<uint16_t>> members(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const catalog::Queue* stream = host_.streams().Find(names[i]);
    if (stream == nullptr) continue;
    std::vector<std::string> servers =
        host_.streams().ServersOf(stream->ref, host_.info().tls != nullptr);
    servers.resize(std::max<size_t>(servers.size(), 1));
    for (const std::string& server : servers) {
      const std::string& address = server.empty() ? own_address : server;
      const auto position =
          static_cast<uint16_t>(std::ranges::find(nodes, address) - nodes.begin());
      if (position == nodes.size()) nodes.push_back(address);
      if (std::ranges::count(members[i], position) == 0) members[i].push_back(position);
    }
  }

  FrameWriter response = host_.Send(Key::kMetadata, /*is_response=*/true);
  response.Put(correlation).PutCount(nodes.size());
  for (uint16_t position = 0; const std::string& node : nodes) {
    const net::Endpoint endpoint = EndpointOf(node);
    response.Put(position++).Put(endpoint.host).Put(uint32_t{endpoint.port});
  }
  response.PutCount(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    response.Put(names[i]).Put(members[i].empty() ? Code::kNoStream : Code::kOk);
    members[i].resize(std::max<size_t>(members[i].size(), 1), kNoLeader);
    response.Put(members[i].front()).PutCount(members[i].size() - 1);
    for (const uint16_t replica : std::span(members[i]).subspan(1)) response.Put(replica);
  }
}

void Requests::ListPartitions(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  const std::optional<std::string_view> key =
      frame.key() == Key::kRoute ? std::optional(frame.String()) : std::nullopt;
  const std::string_view name = frame.String();
  if (!host_.IsWhole(frame)) return;
  auto found =
      session::SuperStream::Find(host_.clients().topology(), host_.session().vhost(), name);
  FrameWriter response =
      host_.Respond(frame.key(), correlation, found ? Code::kOk : Code::kNoStream);
  std::vector<session::SuperStream::Partition> partitions =
      std::move(found).value_or(std::vector<session::SuperStream::Partition>());
  std::erase_if(partitions, [&](const auto& partition) { return key && partition.key != *key; });
  response.PutCount(partitions.size());
  for (const session::SuperStream::Partition& partition : partitions)
    response.Put(partition.stream);
}

void Requests::StoreOffset(FrameReader& frame) {
  // What its command and its callback take beside the name.
  constexpr size_t kCommandBytes = 512;
  proto::Bookmark bookmark;
  bookmark.set_name(std::string(frame.String()));
  const std::string_view name = frame.String();
  bookmark.set_value(frame.Fixed<uint64_t>());
  if (!host_.IsWhole(frame)) return;

  session::Streams::Found found = host_.streams().FindToRead(name);
  if (bookmark.name().size() > fields::kMaxShortString)
    found = PreconditionFailed("its name may have up to 255 bytes");
  if (const auto* error = std::get_if<Error>(&found)) {
    return LogOfClient(LogLevel::kWarning, "connection ", host_.info().name(),
                       ": an offset was not stored: ", error->text);
  }
  const size_t bytes = kCommandBytes + bookmark.name().size();
  unstored_.Add(bytes);
  host_.streams().SetBookmark(std::get<QueueRef>(found), std::move(bookmark),
                              lifetime_.Guard([this, bytes] {
                                unstored_.Remove(bytes);
                                host_.session().OnApplied();
                                host_.RequestTurn();
                              }));
}

void Requests::Inspect(std::string_view stream, proto::ShardCommand::InspectQueue request,
                       session::Streams::Inspected done) {
  const session::Streams::Found found = host_.streams().FindToRead(stream);
  if (const auto* error = std::get_if<Error>(&found)) return done(*error, {});
  host_.streams().Inspect(std::get<QueueRef>(found), std::move(request),
                          host_.Await(Host::Order::kAny, std::move(done)));
}

void Requests::QueryBookmark(FrameReader& frame, proto::Bookmark::Kind kind) {
  const auto correlation = frame.Fixed<uint32_t>();
  proto::ShardCommand::InspectQueue request;
  request.mutable_bookmark()->set_kind(kind);
  // One that is longer cannot have been stored.
  request.mutable_bookmark()->set_name(
      std::string(frame.String().substr(0, fields::kMaxShortString + 1)));
  const std::string_view stream = frame.String();
  if (!host_.IsWhole(frame)) return;
  Inspect(stream, std::move(request),
          [this, key = frame.key(), correlation](const Refusal& refusal,
                                                 const proto::ShardReply& reply) {
            const bool is_missing =
                !refusal && reply.bookmarks().empty() && key == Key::kQueryOffset;
            (is_missing ? host_.Respond(key, correlation, Code::kNoOffset)
                        : host_.Respond(key, correlation, refusal))
                .Put(reply.bookmarks().empty() ? uint64_t{0} : reply.bookmarks(0).value());
          });
}

void Requests::QueryStatistics(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  const std::string_view stream = frame.String();
  if (!host_.IsWhole(frame)) return;
  Inspect(stream, {}, [this, correlation](const Refusal& refusal, const proto::ShardReply& reply) {
    const proto::StreamBounds& bounds = reply.bounds();
    const auto figures = {std::pair("first_chunk_id", bounds.first()),
                          std::pair("last_chunk_id", bounds.last_chunk()),
                          std::pair("committed_chunk_id", bounds.last_chunk()),
                          std::pair("committed_offset", bounds.next() - 1)};
    FrameWriter response = host_.Respond(Key::kStreamStats, correlation, refusal);
    response.PutCount(refusal ? 0 : figures.size());
    if (refusal) return;
    // Those of an empty stream are -1.
    for (const auto& [name, value] : figures)
      response.Put(name).Put(bounds.first() == bounds.next() ? UINT64_MAX : value);
  });
}

}  // namespace quorate::stream
