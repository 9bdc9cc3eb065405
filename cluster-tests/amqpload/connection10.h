#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "options.h"
#include "socket.h"
#include "wire10.h"

namespace amqpload::v1 {

struct Performative {
  uint64_t descriptor;
  Values fields;
  std::string_view payload;
};

[[noreturn]] inline void fail_on(Performative frame) {
  const uint64_t kind = frame.descriptor;
  if (kind != kDetach && kind != kEnd && kind != kClose)
    fail("unexpected performative " + std::to_string(kind));
  std::string why = kind == kDetach ? "link" : kind == kEnd ? "session" : "connection";
  why += " closed by the broker";
  if (const Value error = frame.fields.skip(kind == kDetach ? 2 : 0).next(); !error.is_null()) {
    Values fields = Values::of_list(error);
    why.append(": ").append(fields.next().bytes);
    why.append(" ").append(fields.next().bytes);
  }
  fail(why);
}

// An open AMQP 1.0 connection with one session, whose windows it keeps. await() and close() block.
class Connection : public Socket {
 public:
  static constexpr uint32_t kHandleMax = 65'535;

  Connection(const Url& url, double timeout) : Socket(url), timeout_(timeout) {
    log_in(url);
    open(url);
    send(Composite(kBegin).null().u32(0).u32(kWindow).u32(kWindow).u32(kHandleMax));
    Values begin = await(kBegin, "begin");
    next_incoming_ = begin.skip(1).next().u32();
    window_ = begin.next().u32();
    handle_max_ = std::min(begin.skip(1).next().u32_or(kHandleMax), kHandleMax);
  }

  uint32_t frame_max() const { return frame_max_; }
  uint32_t handle_max() const { return handle_max_; }
  bool window_is_open() const { return window_ > 0; }

  void send(const Composite& performative) { out().append(performative.frame()); }

  void count_sent_transfer() {
    ++next_outgoing_;
    --window_;
  }

  // The session's part of a flow, to which a link adds its own.
  Composite flow() const {
    return Composite(kFlow).u32(next_incoming_).u32(kWindow).u32(next_outgoing_).u32(kWindow);
  }

  // Reads the session's part of a flow, and leaves the link's.
  void on_flow(Values& fields) {
    const uint32_t under_way = next_outgoing_ - fields.next().u32_or(0);
    const uint32_t window = fields.next().u32();
    window_ = window - std::min(window, under_way);
    fields.skip(2);
  }

  void keep_alive(Nanos now) {
    if (!heartbeat_ || now < next_heartbeat_) return;
    out().append({"\0\0\0\x08\x02\0\0\0", kFrameHead});
    next_heartbeat_ = now + heartbeat_;
  }

  // Skips empty frames. The result is valid until the next receive().
  std::optional<Performative> next_frame() {
    while (in().size() >= kFrameHead) {
      const std::string_view bytes = in().view();
      Reader head(bytes);
      const size_t size = head.u32(), offset = size_t{4} * head.u8();
      if (size > kFrameMax) fail("frame larger than max-frame-size");
      if (offset < kFrameHead || offset > size) fail("bad data offset in a frame");
      if (bytes.size() < size) break;
      in().consume(size);
      if (offset == size) continue;
      Values body(bytes.substr(offset, size - offset));
      const Value performative = body.next();
      if (performative.descriptor == kTransfer) ++next_incoming_;
      return Performative{performative.descriptor, Values::of_list(performative), body.rest()};
    }
    return std::nullopt;
  }

  // Skips traffic still under way. A link's first flow follows its attach, and restates the window.
  Values await(Descriptor expected, const std::string& name) {
    std::optional<Performative> frame;
    wait_for(name, [&] {
      while ((frame = next_frame())) {
        const uint64_t kind = frame->descriptor;
        if (kind == expected) return true;
        if (kind != kFlow && kind != kTransfer && kind != kDisposition) fail_on(*frame);
      }
      return false;
    });
    return frame->fields;
  }

  // Ends the session first, so that the broker has acted on every disposition.
  void close() {
    for (const Descriptor step : {kEnd, kClose}) {
      send(Composite(step));
      const Values reply = await(step, step == kEnd ? "end" : "close");
      if (!Values(reply).next().is_null()) fail_on({step, reply, {}});
    }
  }

 private:
  static constexpr uint32_t kFrameMax = 128 << 10;
  static constexpr uint32_t kWindow = 0x7FFF'FFFF;  // Link credit alone holds the broker back.

  void wait_for(const std::string& name, const auto& has_come) {
    const Nanos deadline = read_clock() + to_nanos(timeout_);
    while (!has_come()) {
      if (read_clock() >= deadline) fail("no " + name + " from the broker");
      exchange();
    }
  }

  void exchange_headers(std::string_view header) {
    out().append(header);
    wait_for("protocol header", [&] { return in().size() >= header.size(); });
    if (!in().view().starts_with(header)) fail("the broker does not speak AMQP 1.0 with SASL");
    in().consume(header.size());
  }

  void log_in(const Url& url) {
    exchange_headers({"AMQP\x03\x01\0\0", 8});
    await(kSaslMechanisms, "sasl-mechanisms");
    send(Composite(kSaslInit).symbol("PLAIN").binary('\0' + url.user + '\0' + url.password));
    if (const uint32_t code = await(kSaslOutcome, "sasl-outcome").next().u32())
      fail("the broker refused the login of " + url.user + ": SASL code " + std::to_string(code));
  }

  void open(const Url& url) try {
    exchange_headers({"AMQP\0\x01\0\0", 8});
    const std::string container =
        "amqpload-" + std::to_string(getpid()) + "-" + std::to_string(fd());
    send(Composite(kOpen).string(container).string("vhost:" + url.vhost).u32(kFrameMax));
    Values fields = await(kOpen, "open");
    frame_max_ = std::min(fields.skip(2).next().u32_or(kFrameMax), kFrameMax);
    if (frame_max_ < 512) fail("max-frame-size is below 512");
    heartbeat_ = fields.skip(1).next().u32_or(0) * (kSecond / 1000) / 2;
  } catch (const std::runtime_error& error) {
    // RabbitMQ refuses a virtual host by closing the socket, without a word.
    fail("cannot open the virtual host " + url.vhost + ": " + error.what());
  }

  double timeout_;
  uint32_t frame_max_ = kFrameMax, handle_max_ = 0;
  uint32_t next_incoming_ = 0, next_outgoing_ = 0;  // These count frames, and wrap.
  uint32_t window_ = 0;                             // transfer frames that the broker still takes
  Nanos heartbeat_ = 0, next_heartbeat_ = 0;
};

}  // namespace amqpload::v1
