#pragma once

#include <optional>

#include "broker/management/routes/routes.h"

namespace quorate::management {

// How a request of the HTTP API appears in the journal.

// Nothing for one that only looks, or publishes. Call it once the path is known.
std::optional<proto::Act> ActOf(const Call& call, const Route& route, const std::string& user);
// Adds what the body says, but no secret.
void DescribeBody(Call& call);
// Thread-safe.
void NoteOutcome(session::LoopClients& clients, proto::Act act, const HttpResponse& response,
                 bool is_unchanged, uint64_t messages);

}  // namespace quorate::management
