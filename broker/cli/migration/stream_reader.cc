#include "broker/cli/migration/stream_reader.h"

#include <openssl/ssl.h>
#include <sys/socket.h>

#include <csignal>

#include "broker/cli/migration/side.h"

namespace quorate::cli::migration {

namespace {

using stream::Key;

constexpr uint8_t kOnlySubscription = 0;
constexpr uint16_t kChunksAhead = 16;
// Far above what RabbitMQ puts in a chunk.
constexpr size_t kLargestDelivery = size_t{1} << 30;

}  // namespace

StreamReader::StreamReader(Source source)
    : source_(std::move(source)),
      socket_(BIO_new_connect(Address{source_.peer.host, source_.peer.port}.ToString().c_str()),
              BIO_free_all) {
  std::signal(SIGPIPE, SIG_IGN);
  if (BIO_do_connect(socket_.get()) != 1)
    Fail("it cannot be reached. Name another address with --stream");
  const timeval patience{.tv_sec = 60};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(static_cast<int>(BIO_get_fd(socket_.get(), nullptr)), SOL_SOCKET, option, &patience,
               sizeof patience);
  if (source_.peer.tls) {
    absl::StatusOr<tls::Session> session =
        management::NewClientSession(*source_.peer.tls, source_.peer.host);
    if (!session.ok()) Fail(FromAbsl(session.status().message()));
    SSL& secure = **session;
    SSL_set_connect_state(&secure);
    BIO* filter = BIO_new(BIO_f_ssl());
    BIO_set_ssl(filter, session->release(), BIO_CLOSE);
    socket_.reset(BIO_push(filter, socket_.release()));
    if (BIO_do_handshake(socket_.get()) != 1) Fail(tls::FailureOf(secure));
  }

  Request(Key::kPeerProperties)
      .Put(stream::Pairs{{"product", "Quorate"}, {"connection_name", "quorate migrate"}});
  Await(Key::kPeerProperties, "greeting");
  Request(Key::kSaslHandshake);
  Await(Key::kSaslHandshake, "greeting");
  const std::string response = '\0' + source_.user + '\0' + source_.password;
  Request(Key::kSaslAuthenticate).Put("PLAIN").PutCount(response.size()).PutRaw(response);
  Await(Key::kSaslAuthenticate, "logging in");
  stream::FrameReader offer = ReadFrame();
  // Without heartbeats, since it is silent while Quorate takes what it has read.
  stream::FrameWriter(output_, Key::kTune, /*is_response=*/true)
      .Put(offer.Fixed<uint32_t>())
      .Put(uint32_t{0});
  Request(Key::kOpen).Put(source_.vhost);
  Await(Key::kOpen, "opening the virtual host");
}

std::optional<uint64_t> StreamReader::FindLastChunk() {
  Request(Key::kStreamStats).Put(source_.stream);
  stream::FrameReader response = Await(Key::kStreamStats, "asking for statistics");
  for (auto left = response.Fixed<uint32_t>(); left > 0 && response.ok(); --left) {
    const bool is_wanted = response.String() == "committed_chunk_id";
    const auto value = response.Fixed<uint64_t>();
    if (is_wanted && response.ok())
      return value == UINT64_MAX ? std::nullopt : std::optional(value);
  }
  Fail("its statistics do not tell how far it goes");
}

void StreamReader::Subscribe(uint64_t offset) {
  Request(Key::kSubscribe)
      .Put(kOnlySubscription)
      .Put(source_.stream)
      .Put(static_cast<uint16_t>(stream::OffsetKind::kOffset))
      .Put(offset)
      .Put(kChunksAhead)
      .Put(stream::Pairs{{"chunk_selector", "all"}});
  Await(Key::kSubscribe, "subscribing");
}

stream::DeliveredChunk StreamReader::Next() {
  stream::FrameReader frame = ReadFrame();
  if (frame.key() != Key::kDeliver) Fail("the subscription has ended. Run this again");
  frame.Fixed<uint8_t>();
  const stream::DeliveredChunk delivered = stream::ReadDeliveredChunk(frame);
  if (!frame.ok()) Fail(Text("the chunk at offset ", delivered.place.offset, " is damaged"));
  stream::FrameWriter(output_, Key::kCredit).Put(kOnlySubscription).Put(uint16_t{1});
  Flush();
  return delivered;
}

// Each is answered before the next, so they need no correlation.
stream::FrameWriter StreamReader::Request(Key key) {
  stream::FrameWriter frame(output_, key);
  frame.Put(uint32_t{0});
  return frame;
}

stream::FrameReader StreamReader::Await(Key key, const char* purpose) {
  Flush();
  stream::FrameReader response = ReadFrame();
  response.Fixed<uint32_t>();
  const auto code = response.Fixed<uint16_t>();
  if (response.key() != key || static_cast<stream::Code>(code) != stream::Code::kOk)
    Fail(Text(purpose, " failed with code ", code));
  return response;
}

stream::FrameReader StreamReader::ReadFrame() {
  for (input_.clear(); input_.size() < stream::SizeOfFrame(input_);) {
    if (stream::SizeOfFrame(input_) > kLargestDelivery)
      Fail("it does not speak the stream protocol");
    size_t filled = input_.size();
    input_.resize(stream::SizeOfFrame(input_));
    for (size_t read = 0; filled < input_.size(); filled += read) {
      if (BIO_read_ex(socket_.get(), &input_[filled], input_.size() - filled, &read) != 1)
        Fail("the connection has ended or fallen silent. Run this again");
    }
    if (stream::FrameReader(input_).key() == Key::kHeartbeat) input_.clear();
  }
  return stream::FrameReader(input_);
}

void StreamReader::Flush() {
  for (size_t written = 0; !output_.empty(); output_.erase(0, written)) {
    if (BIO_write_ex(socket_.get(), output_.data(), output_.size(), &written) != 1)
      Fail("the connection has ended. Run this again");
  }
}

void StreamReader::Fail(std::string_view why) const {
  throw Halt("RabbitMQ's stream '", source_.stream, "' at ", source_.peer.host, ":",
             source_.peer.port, ": ", why);
}

}  // namespace quorate::cli::migration
