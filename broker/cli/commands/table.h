#pragma once

#include <string>
#include <string_view>
#include <vector>

// Text for a terminal.

namespace quorate::cli {

using Row = std::vector<std::string>;

// Escapes whatever is not printable UTF-8, so that a name cannot steer the terminal.
std::string Printable(std::string_view text);

// Aligns rows of equal length, whose cells it makes printable. An empty cell shows as a dash.
std::string FormatTable(const std::vector<Row>& rows);

}  // namespace quorate::cli
