#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "broker/message/amqp10/types.h"

namespace quorate::message {

// A consumer of AMQP 1.0 can annotate a message that it gives back or rejects. The annotations are
// kept as the fields of a table, each with the bytes of its value in AMQP 1.0.

// What a frame of the usual size can bring.
inline constexpr size_t kMostAnnotationBytes = size_t{128} << 10;

// Those of a sound map whose keys begin with "x-", and are not the broker's own.
std::string ReadAnnotations(const amqp10::Value& map);
// Both, with `newer` in place of any of the same name. If that is too much, only `newer`.
std::string MergeAnnotations(std::string_view older, std::string_view newer);

}  // namespace quorate::message
