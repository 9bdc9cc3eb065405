#pragma once

#include <array>
#include <string_view>

namespace quorate::cli {

// What becomes of the keys of a rabbitmq.conf that need no more than a table. A key that ends in a
// dot or an underscore stands for all that begin so.

struct KeyRule {
  std::string_view key;
  // A setting's name, or a sentence.
  std::string_view outcome;
};

// The value stays as it is.
inline constexpr auto kRenamedKeys = std::to_array<KeyRule>({
    {"auth_ldap.dn_lookup_base", "ldap-user-base"},
    {"auth_ldap.dn_lookup_bind.password", "ldap-bind-password"},
    {"auth_ldap.dn_lookup_bind.user_dn", "ldap-bind-dn"},
    {"auth_ldap.group_lookup_base", "ldap-group-base"},
    {"auth_ldap.ssl_options.cacertfile", "ldap-ca-file"},
    {"auth_oauth2.https.cacertfile", "oauth-ca-file"},
    {"auth_oauth2.issuer", "oauth-issuer"},
    {"auth_oauth2.jwks_uri", "oauth-jwks-url"},
    {"auth_oauth2.jwks_url", "oauth-jwks-url"},
    {"auth_oauth2.resource_server_id", "oauth-resource-server-id"},
    {"auth_oauth2.resource_server_type", "oauth-resource-server-type"},
    {"auth_oauth2.scope_prefix", "oauth-scope-prefix"},
    {"channel_max", "channel-max"},
    {"default_pass", "admin-password"},
    {"default_user", "admin-user"},
    {"default_vhost", "admin-vhost"},
    {"definitions.local.path", "definitions"},
    {"frame_max", "frame-max"},
    {"heartbeat", "heartbeat"},
    {"load_definitions", "definitions"},
    {"management.load_definitions", "definitions"},
    {"management.oauth_client_id", "oauth-client-id"},
    {"management.oauth_client_secret", "oauth-client-secret"},
    {"management.oauth_provider_url", "oauth-issuer"},
    {"management.oauth_scopes", "oauth-console-scopes"},
    {"management.ssl.certfile", "tls-cert-file"},
    {"management.ssl.keyfile", "tls-key-file"},
    {"mqtt.prefetch", "mqtt-prefetch"},
    {"mqtt.vhost", "mqtt-vhost"},
    {"prometheus.ssl.certfile", "tls-cert-file"},
    {"prometheus.ssl.keyfile", "tls-key-file"},
    {"ssl_options.certfile", "tls-cert-file"},
    {"ssl_options.keyfile", "tls-key-file"},
    {"stomp.default_vhost", "stomp-vhost"},
    {"stomp.max_frame_size", "stomp-max-frame-size"},
    {"web_mqtt.ssl.certfile", "tls-cert-file"},
    {"web_mqtt.ssl.keyfile", "tls-key-file"},
    {"web_stomp.ssl.certfile", "tls-cert-file"},
    {"web_stomp.ssl.keyfile", "tls-key-file"},
});

// The value is in milliseconds.
inline constexpr auto kTimeKeys = std::to_array<KeyRule>({
    {"auth_cache.cache_ttl", "ldap-cache"},
    {"auth_ldap.timeout", "ldap-timeout"},
    {"consumer_timeout", "consumer-timeout"},
    {"handshake_timeout", "handshake-timeout"},
    {"mqtt.subscription_ttl", "mqtt-max-session-expiry"},
});

// What the broker always does. Another value needs a person.
struct FixedKey {
  std::string_view key;
  std::string_view value;
  std::string_view fact;
};

inline constexpr auto kFixedKeys = std::to_array<FixedKey>({
    {"mqtt.allow_anonymous", "false",
     "a login without credentials is refused beyond loopback, unless anonymous-user names its "
     "user"},
    {"mqtt.disconnect_on_unauthorized", "true", "a refused publish ends the connection"},
    {"mqtt.exchange", "amq.topic", "MQTT's topics are those of amq.topic"},
    {"stomp.default_nack_requeue", "true", "a NACK requeues unless it says requeue:false"},
    {"stomp.default_topic_exchange", "amq.topic", "/topic is amq.topic"},
    {"stomp.hide_server_info", "false", "CONNECTED names the server. See product-name"},
    {"stomp.implicit_connect", "false", "a client must begin with CONNECT"},
    {"web_mqtt.ws_path", "/ws", "the path is /ws"},
    {"web_stomp.use_http_auth", "false", "a client logs in with its CONNECT frame"},
    {"web_stomp.ws_frame", "text", "a frame goes out as text if it is UTF-8, and else as binary"},
    {"web_stomp.ws_path", "/ws", "the path is /ws"},
});

struct Plugin {
  std::string_view prefix;
  const char* listener;
  const char* usual_address;
};

inline constexpr auto kPlugins = std::to_array<Plugin>({
    {"mqtt.", "mqtt-listen", "0.0.0.0:1883"},
    {"stomp.", "stomp-listen", "0.0.0.0:61613"},
    {"web_mqtt.", "web-mqtt-listen", "0.0.0.0:15675"},
    {"web_stomp.", "web-stomp-listen", "0.0.0.0:15674"},
});

// These follow the prefix of any of those.
inline constexpr auto kManualPluginKeys = std::to_array<KeyRule>({
    {"default_user",
     "anonymous-user names one user for MQTT and STOMP alike. Set it if that suits"},
    {"login_timeout", "handshake-timeout covers every protocol"},
    {"max_connections", "max-connections counts the connections of every protocol together"},
    {"max_packet_size_authenticated", "max-message-size covers every protocol"},
    {"max_packet_size_unauthenticated", "the limit on a CONNECT packet is fixed"},
    {"message_interceptors.", "there are no message interceptors"},
    {"proxy_protocol", "there is no PROXY protocol. Turn it off in the load balancer"},
    {"ssl.crl_check", "there are no revocation lists"},
    {"ssl.password", "give tls-key-file a key without a passphrase"},
    {"ssl_cert_client_id_from", "a client's id is not compared with its certificate"},
    {"ssl_cert_login_san_", "a client's id is not compared with its certificate"},
    {"ws_opts.compress", "WebSockets are not compressed. Clients work without it"},
    {"ws_opts.max_frame_size", "max-message-size and stomp-max-frame-size limit what clients send"},
});

inline constexpr auto kNeedlessPluginKeys = std::to_array<KeyRule>({
    {"cowboy_opts.", "it tunes RabbitMQ's web server"},
    {"default_pass", "anonymous-user needs no password"},
    {"durable_queue_type", "every session that outlasts its connection is replicated"},
    {"mailbox_soft_limit", "it tunes Erlang"},
    {"num_acceptors.", "every loop serves connections"},
    {"retained_message_store", "retained messages are always kept, and replicated"},
    {"retained_message_store_", "retained messages are always kept, and replicated"},
    {"sparkplug", "topics keep their dots, so Sparkplug needs no switch"},
    {"ssl.backlog", "sockets are tuned already"},
    {"ssl.cacertfile", "tls-client-ca-file says whose certificates count, for every protocol"},
    {"ssl.", "TLS 1.2 and 1.3 are offered, with safe ciphers"},
    {"ssl_cert_login", "a client that shows a certificate and names no user logs in by it"},
    {"tcp.backlog", "sockets are tuned already"},
    {"tcp_listen_options", "sockets are tuned already"},
    {"tcp_listen_options.", "sockets are tuned already"},
    {"topic_alias_maximum", "CONNACK tells each client the fixed number"},
    {"use_file_handle_cache", "it tunes Erlang"},
    {"ws_opts.idle_timeout", "the protocol's own heartbeats find dead clients"},
});

// The value is an item of a list.
inline constexpr auto kListKeys = std::to_array<KeyRule>({
    {"auth_oauth2.algorithms.", "oauth-algorithms"},
    {"auth_oauth2.preferred_username_claims.", "oauth-username-claims"},
});

// These need a person. The first that fits counts, here and below.
inline constexpr auto kManualKeys = std::to_array<KeyRule>({
    {"auth_http.", "there is no HTTP back end. Use built-in users, LDAP or OAuth 2"},
    {"auth_oauth2.oauth_providers.", "there is one identity provider: set oauth-issuer"},
    {"auth_oauth2.resource_servers.", "there is one resource server: set oauth-resource-server-id"},
    {"cluster_formation.classic_config.nodes.",
     "list the nodes in peers, and give each a node-name and the cluster-secret-file"},
    {"cluster_name", "the cluster keeps its name. Run rabbitmqctl set_cluster_name"},
    {"default_limits.", "set limits on each virtual host, with rabbitmqctl set_vhost_limits"},
    {"default_permissions.",
     "the first administrator gets every right. Change that with rabbitmqctl set_permissions"},
    {"default_policies.",
     "set policies on each virtual host, with rabbitmqctl set_operator_policy"},
    {"default_queue_type",
     "set it on each virtual host, with rabbitmqctl update_vhost_metadata. Queues of either type "
     "are replicated"},
    {"default_users.", "put the users in the file that definitions names"},
    {"definitions.https.", "definitions come from a file: download it, and name it in definitions"},
    {"disk_free_limit.relative", "give disk-free-limit a size. The default suits most disks"},
    {"include", "convert each included file too, or join them first"},
    {"link_max_per_session", "a session of AMQP 1.0 can have 1,024 links"},
    {"loopback_users.", "only guest can be kept to loopback"},
    {"management.path_prefix", "have the proxy strip the prefix. The console works under any"},
    {"proxy_protocol", "there is no PROXY protocol. Turn it off in the load balancer"},
    {"session_max_per_connection", "channel-max limits the sessions of AMQP 1.0 too"},
    {"ssl_options.password", "give tls-key-file a key without a passphrase"},
    {"stream.advertised_",
     "give the host and the port together, as --stream-advertise or --streams-advertise"},
    {"stream.", "the stream protocol has the settings of AMQP"},
});

inline constexpr auto kNeedlessKeys = std::to_array<KeyRule>({
    {"anonymous_login_pass", "anonymous-user needs no password"},
    {"auth_cache.", "the directory's answers are always cached"},
    {"auth_ldap.connection_pool_size", "each check has a connection of its own"},
    {"auth_ldap.idle_timeout", "each check has a connection of its own"},
    {"auth_ldap.log", "each refusal is logged with its cause"},
    {"auth_ldap.ssl_options.", "the server's certificate is always verified"},
    {"auth_mechanisms.",
     "PLAIN, AMQPLAIN and ANONYMOUS are always offered, and EXTERNAL to a client with a "
     "certificate"},
    {"auth_oauth2.default_key", "a token that names no key is tried with each"},
    {"auth_oauth2.https.", "the provider's certificate is always verified"},
    {"background_gc_", "there is no garbage collector"},
    {"classic_queue.", "all queues share one kind of storage"},
    {"cluster_formation.", "nodes find each other through peers"},
    {"cluster_keepalive_interval", "Raft's heartbeats find dead nodes"},
    {"cluster_partition_handling", "only a majority serves, and partitions heal by themselves"},
    {"cluster_partition_handling.", "only a majority serves, and partitions heal by themselves"},
    {"collect_statistics", "statistics are always kept"},
    {"collect_statistics_interval", "statistics are always kept"},
    {"default_user_tags.", "the first user is an administrator"},
    {"definitions.", "the file is applied only when it has changed"},
    {"delegate_count", "it tunes Erlang"},
    {"deprecated_features.", "transient queues and global prefetch always work"},
    {"distribution.", "nodes talk on cluster-listen"},
    {"hipe_compile", "it tunes Erlang"},
    {"initial_frame_max", "there is room for a token whenever OAuth 2 is on"},
    {"lazy_queue_", "every queue keeps its backlog on disk"},
    {"log.exchange", "amq.rabbitmq.log always works"},
    {"log.", "the log goes to standard error, for the service manager to keep"},
    {"management.oauth_enabled", "oauth-client-id turns it on"},
    {"management.ssl.cacertfile", "browsers are not asked for certificates"},
    {"management.ssl.", "TLS 1.2 and 1.3 are offered, with safe ciphers"},
    {"management.disable_stats", "statistics are always kept"},
    {"management.enable_queue_totals", "statistics are always kept"},
    {"management.rates_mode", "statistics are always kept"},
    {"management.sample_retention_policies.", "the console keeps the last hour"},
    {"management.http_log_dir", "every change is logged to standard error"},
    {"management_agent.", "statistics are always kept"},
    {"memory_monitor_interval", "memory is checked several times a second"},
    {"mirroring_", "every durable queue is replicated by Raft"},
    {"mnesia_", "there is no Mnesia"},
    {"msg_store_", "all queues share one kind of storage"},
    {"net_ticktime", "Raft's heartbeats find dead nodes"},
    {"num_acceptors.", "every loop serves connections"},
    {"prometheus.return_per_object_metrics", "scrape /metrics/per-object for those"},
    {"prometheus.ssl.", "TLS 1.2 and 1.3 are offered, with safe ciphers"},
    {"queue_index_", "all queues share one kind of storage"},
    {"queue_leader_locator", "leaders are spread over the nodes"},
    {"queue_master_locator", "leaders are spread over the nodes"},
    {"quorum_queue.", "replicas are placed and repaired automatically"},
    {"raft.", "it tunes RabbitMQ's own Raft"},
    {"reverse_dns_lookups", "clients are shown by their addresses"},
    {"ssl_handshake_timeout", "handshake-timeout covers TLS too"},
    {"ssl_options.ciphers.", "TLS 1.2 and 1.3 are offered, with safe ciphers"},
    {"ssl_options.depth", "chains of any usual length are verified"},
    {"ssl_options.honor_", "TLS 1.2 and 1.3 are offered, with safe ciphers"},
    {"ssl_options.versions.", "TLS 1.2 and 1.3 are offered, with safe ciphers"},
    {"tcp_listen_options.", "sockets are tuned already"},
    {"total_memory_available_override_value",
     "a container's limit is detected. Otherwise give memory-limit a size"},
    {"vm_memory_calculation_strategy", "the process's resident memory counts"},
    {"vm_memory_high_watermark_paging_ratio", "every queue keeps its backlog on disk"},
});

}  // namespace quorate::cli
