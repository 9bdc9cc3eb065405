#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "options.h"
#include "socket.h"
#include "wire.h"

namespace amqpload {

// An open 0-9-1 connection with channel 1 open. call() and await() block; the rest does not.
class Connection : public Socket {
 public:
  Connection(const Url& url, double timeout) : Socket(url), timeout_(timeout) {
    out().append({"AMQP\0\0\x09\x01", 8});
    await(kConnectionStart);
    const std::string login = '\0' + url.user + '\0' + url.password;
    send(method(kConnectionStartOk)
             .empty_table()
             .short_string("PLAIN")
             .long_string(login)
             .short_string("en_US"),
         0);
    Reader tune = await(kConnectionTune);
    const uint16_t channel_max = tune.u16();
    if (const uint32_t offered = tune.u32()) frame_max_ = std::clamp(offered, 4096U, frame_max_);
    send(method(kConnectionTuneOk).u16(channel_max).u32(frame_max_).u16(0), 0);
    call(method(kConnectionOpen).short_string(url.vhost).short_string("").u8(0), 0);
    open_channel(1);
  }

  uint32_t frame_max() const { return frame_max_; }

  void open_channel(uint16_t channel) { call(method(kChannelOpen).short_string(""), channel); }
  void send(const Writer& request, uint16_t channel = 1) {
    out().append(request.frame(kMethodFrame, channel));
  }

  Reader call(const Writer& request, uint16_t channel = 1) {
    send(request, channel);
    return await(Reader(request.bytes()).u32() + 1);
  }

  // Skips traffic still under way. The result is valid until the next receive().
  Reader await(uint32_t expected) {
    const Nanos deadline = read_clock() + to_nanos(timeout_);
    while (read_clock() < deadline) {
      while (const auto frame = next_frame()) {
        if (frame->type != kMethodFrame) continue;
        Reader arguments(frame->payload);
        const uint32_t id = arguments.u32();
        if (id == expected) return arguments;
        if (id != kBasicDeliver && id != kBasicAck && id != kBasicNack)
          fail_on_method(id, arguments);
      }
      exchange();
    }
    fail("no reply " + std::to_string(expected >> 16) + "." + std::to_string(expected & 0xFFFF) +
         " from the broker");
  }

  void close() { call(method(kConnectionClose).u16(200).short_string("").u32(0), 0); }

  std::optional<Frame> next_frame() {
    const std::string_view bytes = in().view();
    if (bytes.size() < kFrameOverhead) return std::nullopt;
    const size_t size = Reader({bytes.data() + 3, 4}).u32();
    if (size + kFrameOverhead > frame_max_) fail("frame larger than frame-max");
    if (bytes.size() < size + kFrameOverhead) return std::nullopt;
    if (bytes[kFrameHead + size] != kFrameEnd) fail("bad frame end");
    in().consume(size + kFrameOverhead);
    return Frame{static_cast<uint8_t>(bytes[0]), {bytes.data() + kFrameHead, size}};
  }

 private:
  double timeout_;
  uint32_t frame_max_ = 128 << 10;
};

}  // namespace amqpload
