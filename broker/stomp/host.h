#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "broker/session/framed_connection.h"
#include "broker/stomp/codec/frame.h"
#include "broker/stomp/options.h"

namespace quorate::stomp {

// What an ERROR frame says.
struct Fault {
  std::string text;
  // That of the frame which caused it.
  std::optional<std::string> receipt;
  // The id of the subscription which has ended.
  std::optional<std::string> subscription;
};

// A connection, as its parts see it.
class Host : public session::FramedConnection {
 public:
  Host(session::LoopClients& clients, Options options, std::unique_ptr<net::Socket> socket,
       net::Link link)
      : FramedConnection(clients, std::move(socket), std::move(link)),
        options_(std::move(options)) {}

  const Options& options() const { return options_; }
  Version version() const { return version_; }
  void set_version(Version version) { version_ = version; }
  // No other connection has it.
  const std::string& session_name() const { return session_name_; }

  // Only for appending whole frames.
  std::string& buffer() { return output_.back(); }
  FrameWriter Write(std::string_view command) {
    RequestTurn();
    return {buffer(), command, version_};
  }

  // Asks for a turn, even within one.
  void Wake() {
    is_woken_ = true;
    RequestTurn();
  }
  // Begins to close. Only the first fault counts, and no part is destroyed within the call.
  virtual void Fail(Fault fault) = 0;

 protected:
  bool is_woken_ = false;

 private:
  const Options options_;
  const std::string session_name_ = "session-" + clients().RandomName();
  Version version_ = Version::k10;
};

}  // namespace quorate::stomp
