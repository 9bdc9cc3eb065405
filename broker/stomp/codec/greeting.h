#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/time.h"
#include "broker/stomp/codec/frame.h"
#include "broker/stomp/codec/header_reader.h"

// What a CONNECT frame and its answer agree on.
namespace quorate::stomp {

inline constexpr std::string_view kAllVersions = "1.0,1.1,1.2";

// The highest that the client accepts, if there is any.
std::optional<Version> ChooseVersion(const Frame& connect);

// The longest silences. Zero means no limit, and any other is at least a second.
struct HeartBeats {
  static HeartBeats Read(HeaderReader& headers);

  Duration of_client{0};
  Duration of_broker{0};
};

// `server` is its name and version. Like RabbitMQ, it names heart-beats in whole seconds.
void WriteConnected(std::string& out, Version version, const HeartBeats& heart_beats,
                    std::string_view session, std::string_view server);

}  // namespace quorate::stomp
