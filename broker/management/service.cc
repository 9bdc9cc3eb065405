#include "broker/management/service.h"

#include <utility>

#include "base/log.h"
#include "broker/management/http/console_site.h"
#include "broker/management/monitoring/reporter.h"
#include "broker/management/request_pipeline.h"
#include "broker/management/routes/call.h"

namespace quorate::management {
namespace {

HttpResponse Probe(bool passes, std::string_view state) {
  return {passes ? 200U : 503U, Text(passes ? "" : "not ", state, "\n"), "text/plain"};
}

// A browser adds the credentials that it remembers to a request from any page.
bool ComesFromAnotherSite(const HttpRequest& request) {
  const std::string_view site = request.Header("sec-fetch-site");
  if (!site.empty()) return site != "same-origin" && site != "none";
  const std::string_view origin = request.Header("origin");
  return !origin.empty() && !origin.ends_with(Text("://", request.Header("host")));
}

}  // namespace

HttpLimits ApiLimits(size_t memory_limit, size_t max_message_size) {
  const MemoryShares shares(memory_limit);
  return {.body_bytes = shares.body(max_message_size),
          .held_bytes = shares.unread_answers(),
          .uploads = std::make_shared<UploadBudget>(shares.uploads())};
}

struct Service::Parts {
  Reporter reporter;
  Broker broker;
  RequestPipeline pipeline{broker};
};

Service::Service(Identity identity, Loop& background)
    : identity_(std::move(identity)), background_(background) {}

Service::~Service() = default;

void Service::Attach(cluster::Node& node, size_t loops, session::Clients& clients,
                     links::Keepers& links, const amqp091::Options& amqp,
                     auth::Gatekeeper& gatekeeper, ResourceSource resources,
                     size_t definition_bytes) {
  // The first loop has the catalog and the lease to look after.
  const size_t loop = loops - 1;
  // NOLINTNEXTLINE(modernize-make-unique): the parts cannot be moved.
  parts_.reset(new Parts{{identity_, resources, node, loops, clients, links},
                         {identity_, amqp, accepting_, node, node.gateway(loop),
                          clients.on_loop(loop), clients, std::move(resources), gatekeeper,
                          background_, MemoryShares(clients.on_loop(loop).options().memory_limit),
                          definition_bytes, node.backups(loop)}});
  node.gateway(loop).loop().Post([this] { open_ = true; });
}

const Sampler& Service::sampler() const { return parts_->reporter.sampler(); }

void Service::Handle(HttpRequest request, Respond respond) {
  absl::StatusOr<Target> target = Target::Parse(request.target);
  if (!target.ok()) return respond(BadRequest(target.status()));
  const std::string first = target->segments.front();
  const bool reads = request.method == "GET";
  if (target->segments.size() == 1 && (first == "livez" || first == "readyz")) {
    if (!reads) return respond(WrongMethod({"GET"}));
    return respond(first == "livez" ? Probe(true, "alive")
                                    : Probe(open_ && parts_->broker.ready(), "ready"));
  }
  if (first != "api") return respond(ServeConsole(request.method, target->segments));
  if (!reads && ComesFromAnotherSite(request)) {
    return respond(ErrorResponse(403, "forbidden", "a page of another site may change nothing"));
  }
  if (!open_) return respond(Unavailable(Text(identity_.name, " is still starting")));
  parts_->pipeline.Admit(std::move(request), *std::move(target), std::move(respond));
}

}  // namespace quorate::management
