#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quorate::net {

// The one spelling of a web page's origin, which is the one that browsers send:
// "HTTPS://Shop.example:443/" is "https://shop.example". Nothing if the text is no origin.
std::optional<std::string> NormalizeOrigin(std::string_view text);

}  // namespace quorate::net
