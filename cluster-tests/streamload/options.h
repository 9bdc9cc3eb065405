#pragma once

#include <unistd.h>

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "basics.h"

namespace streamload {

inline constexpr char kUsage[] = R"(usage: streamload [options]

  --addresses A,B   HOST:PORT; the first is asked for metadata (default: $STREAM_ADDRESSES)
  --user U, --password P, --vhost V   (guest, guest, /)
  --count N         messages (1000000)
  --size BYTES      body size, from 8 to 1000000 (100)
  --batch N         messages per Publish frame, or as many as the frame limit allows (100)
  --window N        unconfirmed messages, at least --batch (10000)
  --credit N        chunks that the broker may send ahead (10)
  --readers N       connections that read at once, each its own part of the stream (1)
  --read-from R     leader | replica; the leader serves if metadata names no replica (leader)
  --timeout S       give up after this long without progress (15)
  --name NAME       of the stream, which must not exist (streamload-PID)
  --keep            do not delete the stream

Creates a stream, publishes to its leader until everything is confirmed, then reads it from offset 0
and checks every message's place and content, though not the chunks' CRC. Prints one line of JSON,
in which "publish_rate" and "consume_rate" are messages per second.

Exit status: 0 verified; 1 messages lost, corrupt, out of order, refused or never confirmed; 2 any
other error.
)";

inline uint32_t parse_number(std::string_view text) {
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value == 0 || value > 1'000'000'000) {
    fail("bad number '" + std::string(text) + "'");
  }
  return value;
}

struct Address {
  std::string host, port;

  std::string text() const { return host + ":" + port; }
};

inline Address parse_first_address(std::string_view list) {
  const std::string_view first = list.substr(0, list.find(','));
  const size_t colon = first.rfind(':');
  if (colon == std::string_view::npos)
    fail("no broker: pass --addresses HOST:PORT or set STREAM_ADDRESSES");
  return {std::string(first.substr(0, colon)), std::string(first.substr(colon + 1))};
}

struct Options {
  Address locator;
  std::string user = "guest", password = "guest", vhost = "/", read_from = "leader";
  std::string name = "streamload-" + std::to_string(getpid());
  uint32_t count = 1'000'000, size = 100, batch = 100, window = 10'000, credit = 10, readers = 1,
           timeout = 15;
  bool keep = false;
};

inline Options parse_options(int argc, char** argv) {
  Options o;
  const char* from_environment = std::getenv("STREAM_ADDRESSES");
  std::string_view addresses = from_environment ? from_environment : "";
  for (int i = 1; i < argc; ++i) {
    const std::string flag = argv[i];
    const auto value = [&]() -> std::string_view {
      if (++i == argc) fail(flag + " needs a value");
      return argv[i];
    };
    if (flag == "--addresses")
      addresses = value();
    else if (flag == "--user")
      o.user = value();
    else if (flag == "--password")
      o.password = value();
    else if (flag == "--vhost")
      o.vhost = value();
    else if (flag == "--count")
      o.count = parse_number(value());
    else if (flag == "--size")
      o.size = parse_number(value());
    else if (flag == "--batch")
      o.batch = parse_number(value());
    else if (flag == "--window")
      o.window = parse_number(value());
    else if (flag == "--credit")
      o.credit = parse_number(value());
    else if (flag == "--readers")
      o.readers = parse_number(value());
    else if (flag == "--read-from")
      o.read_from = value();
    else if (flag == "--timeout")
      o.timeout = parse_number(value());
    else if (flag == "--name")
      o.name = value();
    else if (flag == "--keep")
      o.keep = true;
    else
      fail("unknown option " + flag + "; try --help");
  }
  o.locator = parse_first_address(addresses);
  if (o.size < 8 || o.size > 1'000'000) fail("--size must be from 8 to 1000000");
  if (o.window < o.batch) fail("--window must be at least --batch");
  if (o.readers > o.count) fail("--readers must be at most --count");
  if (o.credit > INT16_MAX) fail("--credit must be at most 32767");
  if (o.read_from != "leader" && o.read_from != "replica")
    fail("--read-from must be leader or replica");
  if (o.name.empty() || o.name.size() > 200) fail("--name must have 1 to 200 characters");
  return o;
}

}  // namespace streamload
