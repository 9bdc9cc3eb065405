#pragma once

#include <ctime>

#include "../amqpload/basics.h"

namespace streamload {

using amqpload::fail;
using amqpload::fail_errno;

inline double read_clock(clockid_t clock = CLOCK_MONOTONIC) {
  return amqpload::to_seconds(amqpload::read_clock(clock));
}

}  // namespace streamload
