#pragma once

#include <map>
#include <memory>
#include <string>

#include "broker/message/chunk.h"
#include "broker/stream/host.h"

namespace quorate::stream {

// A connection's publishers. Their entries become chunks, each of which is one message to the
// session layer. Each has a channel of its own, so a stream that waits holds up no other's
// confirms.
class Publishers {
 public:
  explicit Publishers(Host& host);
  ~Publishers();

  void Declare(FrameReader& frame);
  void Delete(FrameReader& frame);
  void Publish(FrameReader& frame);
  // Entries wait for company until this. Call it after a run of Publish().
  void Seal();

  // Sends the confirms that are due. Call it in each turn.
  void Advance();
  bool has_woken() const { return !woken_.empty(); }
  // Ends those whose stream has gone, and adds it to `gone`. Fails the connection for a lost right.
  void Review(absl::btree_set<std::string>& gone);
  void EndAll();
  void Shrink();
  void Describe(proto::ConnectionReport& report) const;

 private:
  class Publisher;

  // Later frames wait until all that it has published is answered. Then `done` runs.
  void End(Publisher& publisher, Task done);
  // `ids` has eight bytes for each.
  void SendErrors(uint8_t publisher, std::string_view ids, Code code);

  Host& host_;
  std::map<uint8_t, std::unique_ptr<Publisher>> publishers_;
  std::vector<uint8_t> woken_;

  // The chunk that is being filled: whose it is, and the ids that its confirm will name.
  Publisher* filling_ = nullptr;
  message::ChunkBuilder chunk_;
  std::string ids_;
};

}  // namespace quorate::stream
