#pragma once

#include <string_view>

#include "absl/status/statusor.h"

namespace quorate::management {

// The file that a request carries: the part named `field` of a multipart/form-data body, or the
// whole of any other. The result views `body`.
absl::StatusOr<std::string_view> UploadedFile(std::string_view content_type, std::string_view body,
                                              std::string_view field);

}  // namespace quorate::management
