#pragma once

#include <string>
#include <string_view>

#include "broker/catalog/model/requests.h"
#include "broker/stomp/codec/destination.h"
#include "broker/stomp/codec/header_reader.h"

// What a frame's headers ask of a queue, and of its consumer.
namespace quorate::stomp {

// Whether a SUBSCRIBE or an UNSUBSCRIBE is about a durable subscription.
bool SaysDurable(HeaderReader& headers);

// For any but an existing queue. A subscription that has neither a durable nor a given name is
// named after `random`.
catalog::QueueDeclaration ReadDeclaration(HeaderReader& headers, const Destination& destination,
                                          std::string_view random = "");

// The fields of a table.
std::string ReadConsumerArguments(HeaderReader& headers);

}  // namespace quorate::stomp
