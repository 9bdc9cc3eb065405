#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "broker/management/http.h"

namespace quorate::management {

// Sends one request and blocks until the response, whatever its status, or returns Unavailable.
absl::StatusOr<HttpResponse> Fetch(const std::string& host, uint16_t port,
                                   const HttpRequest& request, Duration timeout);

}  // namespace quorate::management
