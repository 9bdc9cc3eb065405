#pragma once

#include <span>
#include <string>
#include <string_view>

#include "broker/management/http/http.h"

namespace quorate::management {

// Answers with the web console's page at /, a file of it below /console/, or else 404.
// The files are the same for everyone, so they need no credentials.
HttpResponse ServeConsole(std::string_view method, std::span<const std::string> path);

}  // namespace quorate::management
