- hosts: all
  gather_facts: false
  vars:
    login: &login {login_host: 127.0.0.1, login_port: "{{ port }}", login_user: shop, login_password: secret, vhost: shop}
  tasks:
    - name: vhost
      community.rabbitmq.rabbitmq_vhost: {name: shop, tracing: true}
    - name: user
      community.rabbitmq.rabbitmq_user:
        user: shop
        password: secret
        update_password: always
        tags: administrator,monitoring
        permissions:
          - {vhost: shop, configure_priv: .*, read_priv: .*, write_priv: .*}
          - {vhost: /, configure_priv: ^$, read_priv: "^[a,b]", write_priv: ^$}
        topic_permissions:
          - {vhost: shop, exchange: events, read_priv: .*, write_priv: ^order}
    - name: policy
      community.rabbitmq.rabbitmq_policy:
        {name: bounded, vhost: shop, pattern: ^orders$, apply_to: queues, priority: 2, tags: {max-length: 1000}}
    - name: vhost limits
      community.rabbitmq.rabbitmq_vhost_limits: {vhost: shop, max_connections: 100, max_queues: 50}
    - name: user limits
      community.rabbitmq.rabbitmq_user_limits: {user: shop, max_connections: 10, max_channels: 20}
    - name: global parameter
      community.rabbitmq.rabbitmq_global_parameter: {name: cluster_name, value: "{{ 'production' | to_json }}"}
    - name: plugin
      community.rabbitmq.rabbitmq_plugin: {names: rabbitmq_management, new_only: true}
    - name: feature flag
      community.rabbitmq.rabbitmq_feature_flag: {name: quorum_queue}
    - name: exchange
      community.rabbitmq.rabbitmq_exchange: {<<: *login, name: events, exchange_type: topic}
    - name: queue
      community.rabbitmq.rabbitmq_queue: {<<: *login, name: orders, message_ttl: 60000}
    - name: binding
      community.rabbitmq.rabbitmq_binding:
        {<<: *login, name: events, destination: orders, destination_type: queue, routing_key: order.*}
