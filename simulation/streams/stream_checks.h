#pragma once

#include <list>
#include <string>

#include "simulation/fleet.h"
#include "simulation/links/tap.h"
#include "simulation/streams/stream_reader.h"
#include "simulation/streams/stream_writer.h"

namespace quorate::simulation {

// Writes and reads two streams while the faults strike, in a virtual host of their own. One keeps
// everything, and the other very little. Nothing confirmed may be lost, and no offset may change.
class StreamChecks {
 public:
  StreamChecks(World& world, const Scenario& scenario, Fleet& fleet);
  ~StreamChecks();

  // Ends the writing. Empty once a new reader has read all, and the streams are deleted.
  std::string Conclude();

 private:
  void Advance();
  // Asks for what is missing. Returns true if nothing is.
  bool SetUp(ClientHost& host);
  void StartClients();
  std::string FindUnfinished();

  World& world_;
  const Scenario& scenario_;
  Fleet& fleet_;
  Clock clock_;
  Usage usage_;
  SimulatedLoop loop_;
  SimulatedDialer amqp_dialer_;
  SimulatedDialer dialer_;
  StreamLedger whole_;
  StreamLedger recent_;

  bool is_ending_ = false;
  bool is_over_ = false;
  std::list<StreamWriter> writers_;
  std::list<Tap> amqp_writers_;
  uint64_t amqp_messages_ = 0;
  std::list<StreamReader> readers_;
  std::list<StreamReader> last_readers_;
};

}  // namespace quorate::simulation
