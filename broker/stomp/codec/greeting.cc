#include "broker/stomp/codec/greeting.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "base/log.h"

namespace quorate::stomp {

std::optional<Version> ChooseVersion(const Frame& connect) {
  const std::string_view offers = connect.Find("accept-version").value_or("1.0");
  for (const Version version : {Version::k12, Version::k11, Version::k10}) {
    for (const absl::string_view offer : absl::StrSplit(ToAbsl(offers), ',')) {
      if (FromAbsl(absl::StripAsciiWhitespace(offer)) == NameOf(version)) return version;
    }
  }
  return std::nullopt;
}

HeartBeats HeartBeats::Read(HeaderReader& headers) {
  const auto read = [&](absl::string_view text) {
    uint32_t milliseconds = 0;
    if (!absl::SimpleAtoi(text, &milliseconds))
      headers.Refuse("heart-beat", "it must be two numbers of milliseconds, with a comma between");
    return Duration(milliseconds == 0 ? 0 : std::max<uint32_t>(milliseconds, 1000));
  };
  const std::pair<absl::string_view, absl::string_view> wishes = absl::StrSplit(
      ToAbsl(headers.frame().Find("heart-beat").value_or("0,0")), absl::MaxSplits(',', 1));
  return {read(wishes.first), read(wishes.second)};
}

void WriteConnected(std::string& out, Version version, const HeartBeats& heart_beats,
                    std::string_view session, std::string_view server) {
  const auto cut = [](Duration span) {
    return Duration(std::chrono::floor<std::chrono::seconds>(span)).count();
  };
  // It has no escapes in any version.
  FrameWriter(out, "CONNECTED", Version::k10)
      .Add("version", NameOf(version))
      .Add("heart-beat", Text(cut(heart_beats.of_broker), ",", cut(heart_beats.of_client)))
      .Add("session", session)
      .Add("server", server)
      .End();
}

}  // namespace quorate::stomp
