#pragma once

#include <string_view>

#include "broker/links/client/peer.h"
#include "broker/links/settings/settings.h"

namespace quorate::links {

// What a shovel with an end in AMQP 1.0 does to a message. None of these can fail.

// Without the annotation x-routing-key, its subject is its routing key.
void TranslateToAmqp091(Cargo& cargo);
void TranslateToAmqp10(Cargo& cargo);

// Readies a message of AMQP 1.0 for its next broker. The bare message stays as it is, but for
// `changes` and a body of null where it has none. `notes` is a map of further annotations, or
// empty. Returns false if it is malformed, and has become the body of another.
bool Forward(Cargo& cargo, const ShovelSettings::Amqp10Changes& changes, std::string_view notes);

}  // namespace quorate::links
