#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "connection.h"

namespace streamload {

// A message is one AMQP 1.0 data section, so that any client can read it: its number, then noise.
class Messages {
 public:
  explicit Messages(uint32_t size) {
    std::string body(size, '\0');
    uint64_t state = 1;
    for (char& byte : body)
      byte = static_cast<char>((state = state * 6364136223846793005 + 1) >> 56);
    model_ = Writer().u32(0x005375B0).sized(body).bytes();
    entry_ = Writer().u64(0).sized(model_).bytes();
  }

  size_t entry_size() const { return entry_.size(); }

  // The number serves as the publishing id too.
  void append_entry(Buffer& out, uint64_t number) const {
    char* entry = out.reserve(entry_.size());
    out.append(entry_);
    store_big_endian(entry, number, 8);
    store_big_endian(entry + (entry_.size() - model_.size()) + kNumberAt, number, 8);
  }

  // Returns the number of an intact message.
  std::optional<uint64_t> check(std::string_view message) const {
    const std::string_view model = model_;
    if (message.size() != model.size() || !message.starts_with(model.substr(0, kNumberAt)) ||
        !message.ends_with(model.substr(kNumberAt + 8))) {
      return std::nullopt;
    }
    return Reader(message.substr(kNumberAt)).u64();
  }

 private:
  static constexpr size_t kNumberAt = 8;

  std::string model_, entry_;
};

class Run {
 public:
  explicit Run(const Options& o) : o_(o), messages_(o.size), answered_(o.count) {}

  void publish(Connection& connection) {
    constexpr size_t kFrameHead = 13;
    if (kFrameHead + messages_.entry_size() > connection.frame_max())
      fail("--size does not fit in a frame");
    const uint64_t batch = std::min<uint64_t>(
        o_.batch, (connection.frame_max() - kFrameHead) / messages_.entry_size());
    connection.call(kDeclarePublisher, Writer().u8(kOnlyId).string("").string(o_.name),
                    "declaring the publisher");
    Buffer& out = connection.out();
    const double start = last_progress_ = read_clock();
    while (confirmed_ + refused_ < o_.count && !stalled()) {
      while (sent_ < o_.count && out.size() < Connection::kBatchBytes) {
        const auto entries = static_cast<uint32_t>(std::min(batch, o_.count - sent_));
        if (sent_ + entries - confirmed_ - refused_ > o_.window) break;
        const auto size = static_cast<uint32_t>(kFrameHead - 4 + entries * messages_.entry_size());
        out.append(Writer().u32(size).u16(kPublish).u16(1).u8(kOnlyId).u32(entries).bytes());
        for (uint32_t i = 0; i < entries; ++i) messages_.append_entry(out, sent_++);
      }
      connection.exchange();
      while (const auto frame = connection.next_frame()) {
        if (frame->key == kPublishConfirm || frame->key == kPublishError) on_answers(*frame);
      }
    }
    publish_seconds_ = last_progress_ - start;
  }

  void consume(const Address& source) {
    std::deque<Connection> connections;
    for (uint32_t i = 0; i < o_.readers; ++i) connections.emplace_back(source, o_);
    const double start = read_clock();
    std::vector<Part> parts;
    std::vector<pollfd> watches;
    for (Connection& connection : connections) {
      const uint64_t first = parts.size() * o_.count / o_.readers;
      parts.push_back({.first = first,
                       .end = (parts.size() + 1) * o_.count / o_.readers,
                       .next_number = first});
      watches.push_back({.fd = connection.descriptor(), .events = POLLIN, .revents = POLLIN});
      connection.send(kSubscribe, Writer()
                                      .u32(0)
                                      .u8(kOnlyId)
                                      .string(o_.name)
                                      .u16(kStartAtOffset)
                                      .u64(first)
                                      .u16(static_cast<uint16_t>(o_.credit))
                                      .u32(0));
    }
    for (last_progress_ = read_clock(); !stalled(); poll(watches.data(), watches.size(), 100)) {
      for (size_t i = 0; i < parts.size(); ++i) {
        if (watches[i].revents) read(connections[i], parts[i]);
      }
      if (delivered_ >= o_.count) break;
    }
    consume_seconds_ = last_progress_ - start;
  }

  bool all_confirmed() const { return confirmed_ == o_.count; }
  bool gave_up() const { return gave_up_; }
  bool verified() const {
    return all_confirmed() && delivered_ == o_.count && !corrupt_ && !reordered_;
  }

  std::string report(const Address& leader, const Address& source) const {
    std::string json;
    const auto raw = [&](const char* key, const std::string& value) {
      json += (json.empty() ? "{\"" : ", \"") + std::string(key) + "\": " + value;
    };
    const auto add = [&](const char* key, auto value) { raw(key, std::to_string(value)); };
    const auto rate = [](uint64_t count, double seconds) {
      return count ? static_cast<double>(count) / seconds : 0;
    };
    add("publish_rate", rate(confirmed_, publish_seconds_));
    add("consume_rate", rate(delivered_, consume_seconds_));
    add("publish_seconds", publish_seconds_);
    add("consume_seconds", consume_seconds_);
    add("messages", o_.count);
    add("size", o_.size);
    add("confirmed", confirmed_);
    add("delivered", delivered_);
    add("chunks", chunks_);
    add("refused", refused_);
    add("corrupt", corrupt_);
    add("reordered", reordered_);
    add("client_cpu_seconds", read_clock(CLOCK_PROCESS_CPUTIME_ID));
    raw("leader", '"' + leader.text() + '"');
    raw("read_from", '"' + source.text() + '"');
    raw("ok", verified() ? "true" : "false");
    return json + "}";
  }

 private:
  // What one reader is to read.
  struct Part {
    uint64_t first = 0, end = 0, next_number = 0, next_offset = 0;
  };

  void read(Connection& connection, Part& part) {
    connection.flush();
    connection.receive();
    uint16_t chunks = 0;
    while (auto frame = connection.next_frame()) {
      if (frame->key == kDeliver) {
        on_chunk(frame->fields, part);
        ++chunks;
      } else if (frame->key == (kResponse | kSubscribe)) {
        frame->fields.u32();
        if (const uint16_t code = frame->fields.u16(); code != kOk)
          fail("subscribing failed with response code " + std::to_string(code));
      }
    }
    if (chunks && part.next_number < part.end)
      connection.send(kCredit, Writer().u8(kOnlyId).u16(chunks));
    connection.flush();
  }

  bool stalled() { return gave_up_ = read_clock() - last_progress_ > o_.timeout; }

  void on_answers(Frame frame) {
    frame.fields.u8();
    for (uint32_t left = frame.fields.u32(); left > 0; --left) {
      const uint64_t number = frame.fields.u64();
      if (number >= sent_ || answered_[number]) fail("confirm for a message that awaits none");
      answered_[number] = true;
      if (frame.key == kPublishError) frame.fields.u16();
      ++(frame.key == kPublishError ? refused_ : confirmed_);
    }
    last_progress_ = read_clock();
  }

  // A gap, a repeat or a step back counts once as "reordered". Offsets must rise, but may skip.
  void on_chunk(Reader chunk, Part& part) {
    chunk.take(3);  // subscription, magic and version, type
    const uint16_t entries = chunk.u16();
    const uint32_t records = chunk.u32();
    chunk.take(16);  // timestamp, epoch
    const uint64_t first_offset = chunk.u64();
    chunk.take(16);  // CRC, sizes
    if (records != entries) fail("chunk with sub-entries, though none were published");
    if (first_offset < part.next_offset) ++reordered_;
    part.next_offset = first_offset + records;
    for (uint64_t offset = first_offset; offset < part.next_offset && part.next_number < part.end;
         ++offset) {
      const std::optional<uint64_t> number = messages_.check(chunk.sized());
      if (offset < part.first) continue;  // A chunk is delivered whole.
      if (!number)
        ++corrupt_;
      else if (*number != part.next_number)
        ++reordered_;
      part.next_number = number.value_or(part.next_number) + 1;
      ++delivered_;
    }
    ++chunks_;
    last_progress_ = read_clock();
  }

  const Options& o_;
  const Messages messages_;
  std::vector<bool> answered_;

  double last_progress_ = 0, publish_seconds_ = 0, consume_seconds_ = 0;
  bool gave_up_ = false;
  uint64_t sent_ = 0, confirmed_ = 0, refused_ = 0;
  uint64_t delivered_ = 0, chunks_ = 0, corrupt_ = 0, reordered_ = 0;
};

}  // namespace streamload
