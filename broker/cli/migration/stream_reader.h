#pragma once

#include <openssl/bio.h>

#include <memory>
#include <optional>
#include <string>

#include "broker/management/http/http_client.h"
#include "broker/stream/codec/deliver.h"

namespace quorate::cli::migration {

// A blocking client of RabbitMQ's stream protocol, which reads one stream as it is stored there.
// Any failure throws a Halt.
class StreamReader {
 public:
  struct Source {
    management::HttpPeer peer;
    std::string user;
    std::string password;
    std::string vhost;
    std::string stream;
  };

  explicit StreamReader(Source source);

  // Where its newest chunk begins. Nothing if it has none.
  std::optional<uint64_t> FindLastChunk();
  // From the chunk that holds `offset` on, with those of RabbitMQ's bookkeeping.
  void Subscribe(uint64_t offset);
  // It lasts until the next call.
  stream::DeliveredChunk Next();

 private:
  // Sends what has been written to `output_` since, and returns what follows the response's code.
  stream::FrameReader Await(stream::Key key, const char* purpose);
  stream::FrameWriter Request(stream::Key key);
  stream::FrameReader ReadFrame();
  void Flush();
  [[noreturn]] void Fail(std::string_view why) const;

  const Source source_;
  std::unique_ptr<BIO, decltype(&BIO_free_all)> socket_;
  std::string input_;
  std::string output_;
};

}  // namespace quorate::cli::migration
