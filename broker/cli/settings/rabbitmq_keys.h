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
    {"prometheus.ssl.certfile", "tls-cert-file"},
    {"prometheus.ssl.keyfile", "tls-key-file"},
    {"ssl_options.certfile", "tls-cert-file"},
    {"ssl_options.keyfile", "tls-key-file"},
});

// The value is in milliseconds.
inline constexpr auto kTimeKeys = std::to_array<KeyRule>({
    {"auth_cache.cache_ttl", "ldap-cache"},
    {"auth_ldap.timeout", "ldap-timeout"},
    {"consumer_timeout", "consumer-timeout"},
    {"handshake_timeout", "handshake-timeout"},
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
    {"mqtt.", "there is no MQTT"},
    {"proxy_protocol", "there is no PROXY protocol. Turn it off in the load balancer"},
    {"session_max_per_connection", "channel-max limits the sessions of AMQP 1.0 too"},
    {"ssl_options.password", "give tls-key-file a key without a passphrase"},
    {"stomp.", "there is no STOMP"},
    {"stream.advertised_",
     "give the host and the port together, as --stream-advertise or --streams-advertise"},
    {"stream.", "the stream protocol has the settings of AMQP"},
    {"web_mqtt.", "there is no MQTT"},
    {"web_stomp.", "there is no STOMP"},
});

inline constexpr auto kNeedlessKeys = std::to_array<KeyRule>({
    {"anonymous_login_", "the mechanism ANONYMOUS logs in as guest"},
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
