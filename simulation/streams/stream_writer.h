#pragma once

#include <map>
#include <string>

#include "simulation/streams/stream_client.h"
#include "simulation/streams/stream_ledger.h"

namespace quorate::simulation {

// Publishes numbered messages. The named writer sends again what was not confirmed, and relies on
// deduplication.
class StreamWriter final : public StreamClient {
 public:
  StreamWriter(World& world, net::Dialer& dialer, StreamLedger& ledger, char letter)
      : StreamClient(dialer), world_(world), ledger_(ledger), letter_(letter) {}

  void Stop() { is_stopped_ = true; }
  bool is_done() const { return last_confirmed_ > 0 && unconfirmed_.empty(); }

 private:
  bool is_named() const { return letter_ == StreamLedger::kNamedWriter; }
  void PublishFrom(uint64_t number);

  void OnOpened() override;
  void OnStep() override;
  void OnResponse(stream::FrameReader& frame) override;
  void OnFrame(stream::FrameReader& frame) override;
  void OnClosed() override;

  World& world_;
  StreamLedger& ledger_;
  const char letter_;
  bool is_declared_ = false;
  bool is_stopped_ = false;
  uint64_t last_sent_ = 0;
  uint64_t last_confirmed_ = 0;
  std::map<uint64_t, std::string> unconfirmed_;
};

}  // namespace quorate::simulation
