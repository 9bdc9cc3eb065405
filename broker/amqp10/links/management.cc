#include "broker/amqp10/links/management.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "broker/amqp10/codec/address.h"
#include "broker/auth/crypto.h"
#include "broker/catalog/topology/topology_listing.h"
#include "broker/message/conversion.h"

namespace quorate::amqp10 {

namespace {

using catalog::AdminResult;
using Respond = absl::AnyInvocable<void(ManagementResponse)>;
using Response = ManagementResponse;

constexpr int kOk = 200;
constexpr int kCreated = 201;
constexpr int kNoContent = 204;
constexpr int kBadRequest = 400;
constexpr int kForbidden = 403;
constexpr int kNotFound = 404;
constexpr int kConflict = 409;

Response Refused(int status, const std::string& text) {
  Response response{status};
  Writer(response.body).String(fields::IsUtf8(text) ? text : absl::CHexEscape(text));
  return response;
}

// RabbitMQ tells some of these apart only in words.
int StatusOf(const Error& error, int if_missing) {
  if (error.kind == Error::Kind::kNotFound) return if_missing;
  if (error.kind == Error::Kind::kAccessRefused ||
      absl::StrContains(error.text, "queue limit in vhost"))
    return kForbidden;
  return error.kind == Error::Kind::kPreconditionFailed &&
                 !absl::StrContains(error.text, "exchange type '")
             ? kConflict
             : kBadRequest;
}

// Writes the entries of a map with string keys.
class MapWriter {
 public:
  template <typename Write>
  static void Append(std::string& out, Write write) {
    MapWriter map(out);
    map.out_.Compound(Code::kMap32, [&] {
      write(map);
      return map.count_;
    });
  }

  Writer& operator[](std::string_view key) {
    count_ += 2;
    out_.String(key);
    return out_;
  }

  void Table(std::string_view key, std::string_view table) {
    (*this)[key];
    message::AppendAsMap(table, bytes_);
  }

 private:
  explicit MapWriter(std::string& out) : bytes_(out), out_(out) {}

  std::string& bytes_;
  Writer out_;
  size_t count_ = 0;
};

// Reads the body of a request, and remembers the first fault.
class Fields {
 public:
  Fields(const Value& map, std::initializer_list<std::string_view> known) : map_(map) {
    if (!map.is_map() || !map.IsSound()) fault_ = "the body must be a map";
    map.ForEachEntry([&](const Value& key, const Value& /*value*/) {
      if (std::ranges::count(known, key.AsText().value_or("")) == 0)
        Refuse(key.payload, "is unknown");
    });
  }

  const std::optional<std::string>& fault() const { return fault_; }
  bool Has(std::string_view name) const { return !map_.Find(name).is_null(); }

  bool Flag(std::string_view name, bool otherwise) {
    const std::optional<bool> flag = map_.Find(name).AsBool();
    if (Has(name) && !flag) Refuse(name, "must be a boolean");
    return flag.value_or(otherwise);
  }

  std::string Name(std::string_view name, std::string_view otherwise = "") {
    const std::string_view text = map_.Find(name).AsText().value_or(otherwise);
    if ((Has(name) && !map_.Find(name).AsText()) || text.size() > fields::kMaxShortString ||
        !fields::IsUtf8(text)) {
      Refuse(name, Text("must be a string of up to ", fields::kMaxShortString, " bytes"));
    }
    return std::string(text);
  }

  std::string Arguments() {
    const Value map = map_.Find("arguments");
    std::string table = message::TableOfMap(map);
    uint32_t count = 0;
    for ([[maybe_unused]] const fields::TableEntry& entry : fields::TableView(table)) count += 2;
    if (!map.is_null() && (!map.is_map() || count != map.count))
      Refuse("arguments", "must be a map with distinct names for keys, that fits a frame");
    return table;
  }

  void Refuse(std::string_view name, std::string_view reason) {
    if (!fault_) fault_ = Text("the field '", fields::FitShortString(name), "' ", reason);
  }

 private:
  const Value map_;
  std::optional<std::string> fault_;
};

// What a binding's location says of its arguments.
std::string DigestOf(std::string_view canonical_arguments) {
  return canonical_arguments.empty()
             ? ""
             : absl::WebSafeBase64Escape(auth::Digest(EVP_sha256(), canonical_arguments));
}

// The binding that `text` names with src, dstq or dste, and key. Its arguments are the value of
// args.
std::optional<proto::BindingDefinition> BindingIn(std::string_view text, bool is_query) {
  proto::BindingDefinition binding;
  std::map<std::string_view, std::string> parts;
  for (const absl::string_view part :
       absl::StrSplit(ToAbsl(text), absl::MaxSplits(is_query ? '&' : ';', 4))) {
    const std::pair<absl::string_view, absl::string_view> pair =
        absl::StrSplit(part, absl::MaxSplits('=', 1));
    std::optional<std::string> value = PercentDecoded(FromAbsl(pair.second), is_query);
    if (!value) return std::nullopt;
    parts[FromAbsl(pair.first)] = *std::move(value);
  }
  binding.set_to_exchange(parts.contains("dste"));
  if (!parts.contains("src") || !parts.contains("key") ||
      parts.contains("dstq") == binding.to_exchange())
    return std::nullopt;
  binding.set_source(parts["src"]);
  binding.set_destination(parts[binding.to_exchange() ? "dste" : "dstq"]);
  binding.set_routing_key(parts["key"]);
  binding.set_arguments(parts["args"]);
  return binding;
}

// One request. It lasts only for the call that handles it.
class Handler {
 public:
  Handler(session::Connection& connection, const ManagementRequest& request, Respond done)
      : connection_(connection),
        session_(connection.session()),
        request_(request),
        done_(std::move(done)) {}
  ~Handler() { *is_inside_ = false; }

  void Run() {
    const std::string_view path = request_.path;
    if (path == "/bindings" && Is("POST")) return Bind();
    if (path.starts_with("/bindings?") && Is("GET"))
      return ListBindings(path.substr(path.find('?') + 1));
    if (path == "/auth/tokens" && Is("PUT")) return RenewToken();
    const std::vector<absl::string_view> parts =
        absl::StrSplit(ToAbsl(path), absl::MaxSplits('/', 3));
    const std::string_view kind = parts.size() >= 3 && parts[0].empty() ? FromAbsl(parts[1]) : "";
    if (kind == "bindings" && parts.size() == 3 && Is("DELETE")) return Unbind(FromAbsl(parts[2]));
    const bool is_purge =
        kind == "queues" && parts.size() == 4 && parts[3] == "messages" && Is("DELETE");
    if (!is_purge && (parts.size() != 3 || (kind != "queues" && kind != "exchanges")))
      return RefusePath();
    const std::optional<std::string> name = PercentDecoded(FromAbsl(parts[2]));
    if (!name || (name->empty() && kind == "queues")) {
      return done_(Refused(kBadRequest, Text("a name must be percent-encoded UTF-8, of 1 to ",
                                             fields::kMaxShortString, " bytes")));
    }
    if (is_purge) return session_.PurgeQueue(*name, std::nullopt, Then(kNotFound, Counted));
    if (kind == "queues" && Is("GET")) return ShowQueue(*name);
    if (Is("PUT")) return kind == "queues" ? DeclareQueue(*name) : DeclareExchange(*name);
    if (!Is("DELETE")) return RefusePath();
    kind == "queues" ? session_.DeleteQueue(*name, {}, Then(kNotFound, Counted))
                     : session_.DeleteExchange(*name, /*if_unused=*/false, Then(kNotFound, Empty));
  }

 private:
  bool Is(std::string_view method) const { return request_.method == method; }

  void RefusePath() {
    done_(Refused(kBadRequest, Text("there is no request ", fields::FitShortString(request_.method),
                                    " ", fields::FitShortString(request_.path))));
  }

  // The session refuses for a lack of rights inside the call, and the catalog for other reasons
  // later.
  template <typename Succeed>
  session::Session::Callback Then(int if_missing, Succeed succeed) {
    return [if_missing, succeed = std::move(succeed), is_inside = is_inside_,
            done = std::move(done_)](const AdminResult& result) mutable {
      if (!result.error) return done(succeed(result));
      if (*is_inside && result.error->kind == Error::Kind::kAccessRefused)
        return done({.forbidden = result.error});
      done(Refused(StatusOf(*result.error, if_missing), result.error->text));
    };
  }

  static Response Empty(const AdminResult& /*result*/) { return {kNoContent}; }

  static Response Counted(const AdminResult& result) {
    Response response{kOk};
    MapWriter::Append(response.body,
                      [&](MapWriter& map) { map["message_count"].Ulong(result.messages); });
    return response;
  }

  // It uses only the loop's clients, since the session may have gone by then.
  auto Described() const {
    return [&clients = connection_.clients(), vhost = session_.vhost()](const AdminResult& result) {
      const bool is_for_replies = session::Session::IsReplyQueue(result.queue);
      const catalog::Queue replies{
          .name = result.queue,
          .traits = Shared(catalog::QueueTraits{.owners_sender = SenderId(), .auto_delete = true})};
      const catalog::Queue* queue =
          is_for_replies ? &replies : clients.topology().FindQueue(vhost, result.queue);
      if (queue == nullptr)
        return Refused(kNotFound,
                       catalog::NotFound(catalog::Resource::OfQueue(vhost, result.queue)).text);
      std::vector<std::string> nodes = clients.NodesOf(queue->ref.shard);
      if (nodes.empty()) nodes.push_back(clients.options().node_name);
      Response response{result.created ? kCreated : kOk};
      MapWriter::Append(response.body, [&](MapWriter& map) {
        map["name"].String(queue->name);
        map["vhost"].String(vhost);
        map["type"].String(NameOf(queue->type()));
        map["leader"].String(nodes.front());
        map["replicas"].Texts(Code::kString32,
                              std::vector<std::string_view>(nodes.begin(), nodes.end()));
        map["durable"].Bool(queue->durable());
        map["auto_delete"].Bool(queue->auto_delete());
        map["exclusive"].Bool(queue->owner().has_value());
        // RabbitMQ's Go client fails on an empty map.
        map.Table("arguments",
                  fields::Table(fields::TableView(queue->arguments()))
                      .Set("x-queue-type", fields::FieldValue::String(NameOf(queue->type())))
                      .bytes());
        map["message_count"].Ulong(result.messages);
        map["consumer_count"].Uint(static_cast<uint32_t>(result.consumers));
      });
      return response;
    };
  }

  void ShowQueue(const std::string& name) {
    if (session::Session::IsReplyQueue(name))
      return session_.FindReplyQueue(name, Then(kNotFound, Described()));
    session_.DeclareQueue({.name = name, .passive = true}, Then(kNotFound, Described()));
  }

  void DeclareQueue(const std::string& name) {
    Fields given(request_.body, {"durable", "exclusive", "auto_delete", "arguments"});
    catalog::QueueDeclaration declaration{.name = name,
                                          .durable = given.Flag("durable", true),
                                          .exclusive = given.Flag("exclusive", false),
                                          .auto_delete = given.Flag("auto_delete", false),
                                          .arguments = given.Arguments()};
    if (const auto& fault = given.fault()) return done_(Refused(kBadRequest, *fault));
    // An empty name would ask the broker to choose one.
    if (catalog::CleanName(name).empty())
      return done_(Refused(kBadRequest, "a name needs more than line breaks"));
    session_.DeclareQueue(std::move(declaration), Then(kNotFound, Described()));
  }

  void DeclareExchange(const std::string& name) {
    Fields given(request_.body, {"type", "durable", "auto_delete", "internal", "arguments"});
    proto::ExchangeDefinition definition;
    definition.set_name(name);
    definition.set_type(given.Name("type", "direct"));
    definition.set_durable(given.Flag("durable", true));
    definition.set_auto_delete(given.Flag("auto_delete", false));
    definition.set_internal(given.Flag("internal", false));
    definition.set_arguments(given.Arguments());
    if (const auto& fault = given.fault()) return done_(Refused(kBadRequest, *fault));
    session_.DeclareExchange(std::move(definition), /*passive=*/false, Then(kNotFound, Empty));
  }

  void Bind() {
    Fields given(request_.body, {"source", "destination_queue", "destination_exchange",
                                 "binding_key", "arguments"});
    proto::BindingDefinition binding;
    binding.set_to_exchange(given.Has("destination_exchange"));
    if (given.Has("destination_queue") == binding.to_exchange())
      given.Refuse("destination_queue", "or 'destination_exchange' must be given, and not both");
    binding.set_source(given.Name("source"));
    binding.set_destination(
        given.Name(binding.to_exchange() ? "destination_exchange" : "destination_queue"));
    binding.set_routing_key(given.Name("binding_key"));
    binding.set_arguments(given.Arguments());
    binding.set_keeps_types(true);
    if (const auto& fault = given.fault()) return done_(Refused(kBadRequest, *fault));
    session_.Bind(std::move(binding), Then(kBadRequest, Empty));
  }

  // Those that differ from it only in their arguments.
  std::vector<catalog::Binding> BindingsLike(const proto::BindingDefinition& binding) const {
    const catalog::Exchange* source =
        connection_.clients().topology().FindExchange(session_.vhost(), binding.source());
    if (source == nullptr) return {};
    return catalog::BindingsLike(*source, {.vhost = session_.vhost(),
                                           .source = binding.source(),
                                           .destination = binding.destination(),
                                           .to_exchange = binding.to_exchange(),
                                           .routing_key = binding.routing_key()});
  }

  void ListBindings(std::string_view query) {
    std::optional<proto::BindingDefinition> wanted = BindingIn(query, /*is_query=*/true);
    if (!wanted) return RefusePath();
    wanted->set_vhost(session_.vhost());
    if (Refusal refusal = session_.rights().CheckBinding(*wanted))
      return done_({.forbidden = std::move(refusal)});
    const std::vector<catalog::Binding> found = BindingsLike(*wanted);
    Response response{kOk};
    Writer(response.body).Compound(Code::kList32, [&] {
      for (const catalog::Binding& binding : found) {
        MapWriter::Append(response.body, [&](MapWriter& map) {
          map["source"].String(binding.source);
          map[binding.to_exchange ? "destination_exchange" : "destination_queue"].String(
              binding.destination);
          map["binding_key"].String(binding.routing_key);
          map.Table("arguments", binding.declared_arguments.empty() ? binding.arguments
                                                                    : binding.declared_arguments);
          map["location"].String(Text(
              "/bindings/src=", PercentEncoded(binding.source),
              binding.to_exchange ? ";dste=" : ";dstq=", PercentEncoded(binding.destination),
              ";key=", PercentEncoded(binding.routing_key), ";args=", DigestOf(binding.arguments)));
        });
      }
      return found.size();
    });
    done_(std::move(response));
  }

  void Unbind(std::string_view location) {
    std::optional<proto::BindingDefinition> binding = BindingIn(location, /*is_query=*/false);
    if (!binding) return RefusePath();
    if (const std::string digest = binding->arguments(); !digest.empty()) {
      const std::vector<catalog::Binding> found = BindingsLike(*binding);
      const auto named = std::ranges::find(
          found, digest, [](const catalog::Binding& each) { return DigestOf(each.arguments); });
      if (named == found.end()) return done_({kNoContent});
      binding->set_arguments(std::string(named->arguments));
    }
    session_.Unbind(*std::move(binding), Then(kBadRequest, Empty));
  }

  void RenewToken() {
    if (!request_.body.AsBinary() && !request_.body.AsText())
      return done_(Refused(kBadRequest, "a token must be a binary"));
    connection_.identification().UpdateSecret(
        request_.body.payload, [done = std::move(done_)](const Refusal& refusal) mutable {
          done({.status = kNoContent, .forbidden = refusal});
        });
  }

  session::Connection& connection_;
  session::Session& session_;
  const ManagementRequest& request_;
  Respond done_;
  const std::shared_ptr<bool> is_inside_ = std::make_shared<bool>(true);
};

}  // namespace

void HandleManagementRequest(session::Connection& connection, const ManagementRequest& request,
                             Respond done) {
  Handler(connection, request, std::move(done)).Run();
}

}  // namespace quorate::amqp10
