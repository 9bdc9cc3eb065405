#pragma once

#include <string>
#include <string_view>

#include "base/time.h"
#include "broker/message/mqtt_envelope.h"
#include "broker/message/record.h"
#include "broker/mqtt/codec/packets.h"

namespace quorate::mqtt {

// Between the messages of MQTT and records. The rules are in docs/mqtt.md. Neither way can fail.

// What a record of a message views, beside its payload.
struct RecordParts {
  std::string key;
  std::string properties;
  std::string envelope;
};

// As a client has sent it, for PublicationRouter. `publisher` and `now` are for its envelope.
message::Record RecordOf(const Message& message, std::string_view publisher, WallTime now,
                         RecordParts& parts);

// What the record of any protocol says to a subscriber. Its topic is never empty, and its
// properties lack the expiry. It views the record and `parts`.
message::MqttEnvelope EnvelopeOf(const message::Record& record, Version version,
                                 RecordParts& parts);

}  // namespace quorate::mqtt
