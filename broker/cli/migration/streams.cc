
#include "absl/strings/escaping.h"
#include "broker/auth/crypto.h"
#include "broker/cli/commands/progress.h"
#include "broker/cli/commands/tracking.h"
#include "broker/cli/migration/steps.h"
#include "broker/cli/migration/stream_reader.h"
#include "broker/links/settings/bridge_names.h"
#include "broker/management/routes/restore_routes.h"

namespace quorate::cli::migration {

namespace {

// A copy is published under this name, with RabbitMQ's offsets as its ids. So the stream itself
// knows how far the copy has come, and takes nothing twice.
constexpr char kCopyingPublisher[] = "amq.quorate.migration";
constexpr size_t kUploadBytes = 1 << 20;

// The listener of the node that leads the stream, which alone is sure to have all of it.
std::optional<management::HttpPeer> FindListener(Migration& migration, const Json& overview,
                                                 const Json& stream) {
  const Options& options = migration.options;
  const bool prefers_tls = options.rabbitmq.url.starts_with("https://");
  std::optional<management::HttpPeer> peer;
  for (const Json& listener : overview.at("listeners")) {
    const std::string node = listener.at("node");
    const bool is_secure = listener.at("protocol") == "stream/ssl";
    if ((!is_secure && listener.at("protocol") != "stream") || node != Cell(stream, "/leader") ||
        (peer && is_secure != prefers_tls))
      continue;
    peer = {
        overview.at("node") == node ? migration.rabbitmq.host() : node.substr(node.find('@') + 1),
        listener.at("port").get<uint16_t>()};
    if (is_secure) peer->tls = {options.rabbitmq.ca_file};
  }
  if (peer && !options.stream_address.empty()) {
    const absl::StatusOr<Address> address = ParseAddress(options.stream_address);
    if (!address.ok()) throw Halt("--stream: ", address.status().message());
    peer->host = address->host;
    peer->port = address->port;
  }
  return peer;
}

// Sends RabbitMQ's chunks to Quorate's stream, in chunks of the size that are usual there.
class StreamUploader {
 public:
  StreamUploader(Side& quorate, std::string path) : quorate_(quorate), path_(std::move(path)) {}

  uint64_t messages() const { return messages_; }

  // Leaves out what lies below offset `from`.
  void Add(const stream::DeliveredChunk& delivered, uint64_t from) {
    uint64_t offset = delivered.place.offset;
    for (ByteReader entries(delivered.chunk.data); !entries.empty();) {
      const message::Entry entry = message::Entry::Read(entries);
      if (offset >= from && entry.messages > 0) {
        if (!chunk_.HasRoomFor(entry)) Seal();
        if (chunk_.empty()) place_ = {offset, delivered.place.time};
        chunk_.Add(entry);
        chunk_.NoteId(offset + entry.messages - 1);
        messages_ += entry.messages;
      }
      offset += entry.messages;
    }
    Seal();
  }

  void Flush() {
    if (body_.empty()) return;
    progress_.Show(bytes_ += body_.size());
    quorate_.Upload(path_, std::exchange(body_, {}));
    records_ = 0;
  }

 private:
  void Seal() {
    if (chunk_.empty()) return;
    message::Chunk chunk = chunk_.Finish(kCopyingPublisher);
    chunk.filtering = message::Chunk::Filtering::kUnknown;
    std::string properties;
    message::Record record = chunk.ToRecord(properties);
    record.place = place_;
    if (records_ == management::kMostRestoredAtOnce ||
        body_.size() + chunk.data.size() > kUploadBytes)
      Flush();
    message::AppendRecord(record, body_);
    ++records_;
    chunk_.Clear();
  }

  Side& quorate_;
  const std::string path_;
  message::ChunkBuilder chunk_;
  message::StreamPlace place_;
  std::string body_;
  size_t records_ = 0;
  uint64_t messages_ = 0;
  uint64_t bytes_ = 0;
  Progress progress_{"copied"};
};

// A consumer that has moved already may have come further.
void CopyTracking(Side& quorate, const std::string& path, const Json& theirs) {
  const Json ours = quorate.Ask("GET", path);
  TrackingBodies bodies;
  for (const char* member : {"offsets", "writers"}) {
    for (const auto& entry : theirs.at(member).items()) {
      const auto value = entry.value().get<uint64_t>();
      if (!ours.at(member).contains(entry.key()) ||
          ours.at(member).at(entry.key()).get<uint64_t>() < value)
        bodies.Add(member, entry.key(), value);
    }
  }
  for (const Json& body : bodies.all()) quorate.Ask("PUT", path, body);
}

// Whether the chunk has that offset, with the time that it has in Quorate unless it is gone there.
bool IsCopied(Side& quorate, const StreamReader::Source& source,
              const stream::DeliveredChunk& delivered, uint64_t offset) {
  if (delivered.place.offset + delivered.chunk.messages <= offset) return false;
  const Json items = quorate
                         .Ask("GET", Text(Path("stream", {source.vhost, source.stream, "messages"}),
                                          "?count=1&truncate=0&offset=", offset))
                         .at("items");
  // A time never falls in Quorate, but may in RabbitMQ.
  return items.empty() ||
         items[0].at("timestamp").get<int64_t>() >= delivered.place.time.time_since_epoch().count();
}

void CopyStream(Migration& migration, const StreamReader::Source& source) {
  const std::string queue_path = Path("queues", {source.vhost, source.stream});
  const std::string tracking_path = Path("stream", {source.vhost, source.stream, "tracking"});
  // First, so that no number in it is about a message which has not been copied.
  const std::optional<Json> tracking = migration.rabbitmq.Try("GET", tracking_path);
  if (!tracking && !migration.options.force) {
    throw Halt("RabbitMQ does not tell the stored offsets of stream '", source.stream,
               "'. Enable rabbitmq_stream_management in 3.13 or later, or add --force to go on "
               "without them");
  }
  const Json writers = migration.quorate.Ask("GET", tracking_path).at("writers");
  const uint64_t from =
      writers.contains(kCopyingPublisher) ? CountIn(writers, kCopyingPublisher) + 1 : 0;
  const bool has_own = CountIn(migration.quorate.Ask("GET", queue_path + "?columns=next_offset"),
                               "next_offset") > from;

  StreamReader reader(source);
  StreamUploader uploader(migration.quorate, queue_path + "/restore");
  const std::optional<uint64_t> last = reader.FindLastChunk();
  bool is_another = from > 0 && !last;
  if (last) {
    // It begins with the last message that was copied, to recognise the stream by that.
    reader.Subscribe(std::min(from - std::min<uint64_t>(from, 1), *last));
    for (bool has_more = true; has_more && !is_another;) {
      const stream::DeliveredChunk delivered = reader.Next();
      has_more = delivered.place.offset < *last;
      is_another = delivered.place.offset < from && !has_own &&
                   !IsCopied(migration.quorate, source, delivered, from - 1);
      if (!is_another) uploader.Add(delivered, from);
    }
    uploader.Flush();
  }
  if (is_another) {
    throw Halt(
        "RabbitMQ's stream '", source.stream,
        "' is not the one that was copied before. Delete Quorate's, and run copy and this again");
  }
  if (tracking) CopyTracking(migration.quorate, tracking_path, *tracking);
  if (uploader.messages() == 0) return;
  const std::string subject =
      Text("stream '", source.stream, "' of virtual host '", source.vhost, "'");
  Say(Text("Copied ", uploader.messages(), " messages of ", subject, "."));
  if (has_own)
    Remark(Text("warning: ", subject,
                " has had messages in Quorate too, so those that were just copied may have higher "
                "offsets there"));
}

}  // namespace

void CopyStreams(Migration& migration) {
  for (const std::string& vhost : migration.vhosts) CopyStreams(migration, vhost);
}

void CopyStreams(Migration& migration, const std::string& vhost) {
  const Json overview = migration.rabbitmq.Ask("GET", "/api/overview");
  // An administrator need not have the right to read.
  const std::string user = Text(links::kBridgePrefix, "streams.", vhost);
  std::string password;
  for (const Json& stream :
       migration.rabbitmq.Ask("GET", Path("queues", {vhost}) + "?columns=name,type,leader")) {
    const std::string name = stream.at("name");
    if (Cell(stream, "/type") != "stream") continue;
    const std::optional<Json> twin =
        migration.quorate.Try("GET", Path("queues", {vhost, name}) + "?columns=type");
    const std::optional<management::HttpPeer> peer = FindListener(migration, overview, stream);
    if (!twin || Cell(*twin, "/type") != "stream" || !peer) {
      const std::string obstacle =
          Text("stream '", name, "' of virtual host '", vhost, "' cannot be copied: ",
               peer ? "Quorate has no stream of that name"
                    : "its leader does not listen for the stream protocol. Enable "
                      "rabbitmq_stream_management");
      if (!migration.options.force)
        throw Halt("", obstacle, ". To leave its messages in RabbitMQ, add --force");
      Remark("warning: " + obstacle);
      continue;
    }
    if (password.empty()) {
      password = absl::BytesToHexString(auth::RandomBytes(24));
      migration.rabbitmq.Ask("PUT", Path("users", {user}), {{"password", password}, {"tags", ""}});
      migration.rabbitmq.Ask("PUT", Path("permissions", {vhost, user}),
                             {{"configure", "^$"}, {"write", "^$"}, {"read", ".*"}});
    }
    CopyStream(migration, {*peer, user, password, vhost, name});
  }
  migration.rabbitmq.Try("DELETE", Path("users", {user}));
}

}  // namespace quorate::cli::migration
