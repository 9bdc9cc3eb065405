#pragma once

#include <string>
#include <vector>

#include "broker/cli/rabbitmqctl/request.h"

namespace quorate::cli::rabbitmqctl {

// Lists, in the forms that --formatter names.

using Columns = std::vector<std::string>;

struct RowStyle {
  // RabbitMQ prints these lists as their rows come, and so ends an empty one differently.
  bool is_streamed = false;
  bool has_header = true;
};

// A cell is the member of that name, or empty.
void PrintRows(const Request& request, const Json& rows, const Columns& columns,
               RowStyle style = {});

// Those that the request names, with spaces or commas between them, or else `usual`. Both lists
// have spaces.
Columns ChooseColumns(const Request& request, std::string_view usual, std::string_view others);

// With sorted members.
std::string CompactText(const Json& value);

}  // namespace quorate::cli::rabbitmqctl
