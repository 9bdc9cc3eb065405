#pragma once

#include <optional>
#include <set>
#include <string>

#include "simulation/streams/stream_client.h"
#include "simulation/streams/stream_ledger.h"

namespace quorate::simulation {

// Reads a stream into its ledger, and fails at a gap or a repeat.
class StreamReader final : public StreamClient {
 public:
  enum class Habit : uint8_t {
    // It reads all from the start, and stores its offset.
    kFollows,
    // It keeps starting again, at some offset or time.
    kJumps,
    // It is one of a group of single active consumers.
    kTakesTurns,
  };

  StreamReader(World& world, net::Dialer& dialer, StreamLedger& ledger, Habit habit,
               std::string name)
      : StreamClient(dialer),
        world_(world),
        ledger_(ledger),
        habit_(habit),
        name_(std::move(name)) {}

  bool has_caught_up() const { return next_ >= ledger_.end(); }
  bool has_turn() const { return has_turn_; }

 private:
  void Subscribe();
  void Read(stream::FrameReader& frame);
  void ChangeTurn(stream::FrameReader& frame);

  void OnOpened() override;
  void OnStep() override;
  void OnResponse(stream::FrameReader& frame) override;
  void OnFrame(stream::FrameReader& frame) override;
  void OnRefused(stream::Key key, stream::Code code) override;
  void OnClosed() override;

  World& world_;
  StreamLedger& ledger_;
  const Habit habit_;
  const std::string name_;
  uint64_t next_ = 0;
  // Until the first chunk, which may begin before next_.
  bool is_starting_ = false;
  std::optional<WallTime> sought_;
  bool has_turn_ = false;
  bool is_asking_ = false;
  // The offset that the stream was last seen to have under its name.
  std::optional<uint64_t> stored_;
  // What it has sent to be stored, until the query behind that is answered.
  std::optional<uint64_t> storing_;
  // Those that it gave up with their connection. A node that was cut off can still store one, after
  // a later one.
  std::set<uint64_t> in_doubt_;
};

}  // namespace quorate::simulation
