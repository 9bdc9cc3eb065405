# Alert rules for Prometheus. The scrape job's name must contain "quorate".
groups:
  - name: quorate
    rules:
      - alert: QuorateNodeDown
        expr: up{job=~".*quorate.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Stop no other node until it is back."

      # A pod that is gone or cannot be scheduled is no target, so nothing is down.
      - alert: QuorateMemberMissing
        expr: >
          max by (namespace, job) (quorate_cluster_members) > count by (namespace, job) (up)
          or max by (namespace, job) (last_over_time(quorate_cluster_members[1h]))
          unless count by (namespace, job) (up)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The cluster has {{ $value }} members, and Prometheus finds fewer. Stop no other node."

      - alert: QuorateNodeNotReady
        expr: quorate_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is cut off or still catching up. Its log says which."

      - alert: QuorateGroupWithoutLeader
        expr: max by (namespace, job, group) (quorate_raft_has_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has no leader and does no work. Bring back a majority of its nodes."

      - alert: QuorateFrequentElections
        expr: sum by (namespace, job, group) (increase(quorate_raft_elections_won_total[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} keeps changing its leader. Look at the network, the disks and the CPU."

      - alert: QuorateReplicaLagging
        expr: quorate_raft_lag_entries > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value }} entries behind in {{ $labels.group }}."

      - alert: QuorateClockWrong
        expr: quorate_clock_error_seconds != 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The wall clock of {{ $labels.instance }} is {{ $value }} s from the others'. Check its time service."

      - alert: QuorateSlowDisk
        expr: histogram_quantile(0.99, rate(quorate_fsync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One fsync in 100 on {{ $labels.instance }} takes over 250 ms, and confirms wait for them."

      - alert: QuorateMemoryAlarm
        expr: rabbitmq_alarms_memory_used_watermark == 1 and on (job, instance) quorate_ready
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is over --memory-limit, which blocks publishers on every node."

      - alert: QuorateDiskAlarm
        expr: rabbitmq_alarms_free_disk_space_watermark == 1 and on (job, instance) quorate_ready
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is under --disk-free-limit, which blocks publishers on every node."

      - alert: QuorateDiskFillingUp
        expr: >
          predict_linear(rabbitmq_disk_space_available_bytes[1h], 4 * 3600)
          < rabbitmq_disk_space_available_limit_bytes and on (job, instance) quorate_ready
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "At this rate, {{ $labels.instance }} reaches --disk-free-limit within four hours."

      - alert: QuorateFileDescriptorsLow
        expr: rabbitmq_process_open_fds / rabbitmq_process_max_fds > 0.8 and on (job, instance) quorate_ready
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses over 80% of its file descriptors. Each connection takes one."

      - alert: QuorateMessagesDropped
        expr: >
          increase(rabbitmq_global_messages_unroutable_dropped_total[5m]) > 0
          and on (job, instance) quorate_ready
        labels: {severity: warning}
        annotations:
          summary: "Messages published to {{ $labels.instance }} match no binding and are dropped."

      - alert: QuoratePoisonMessage
        expr: quorate_troubled_queue_age_seconds{problem="poison_message"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A message of {{ $labels.queue }} in {{ $labels.vhost }} is given back again and again."
          description: "'quorate health' and the console name the message and the consumer's connection."

      - alert: QuorateConsumersBehind
        expr: quorate_troubled_queue_age_seconds{problem="consumers_behind"} > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The oldest message of {{ $labels.queue }} in {{ $labels.vhost }} has waited {{ $value | humanizeDuration }}."
          description: "'quorate health' and the console name the slowest consumer's connection."

      - alert: QuorateQueueStuck
        expr: quorate_troubled_queue_age_seconds{problem=~"stuck_unacknowledged|dead_letters_blocked"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} in {{ $labels.vhost }} needs attention: {{ $labels.problem }}."
          description: "'quorate health' and the console say why, and name any connection at fault."

      - alert: QuorateStreamFillingDisk
        expr: quorate_troubled_queue_age_seconds{problem="stream_filling_disk"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "At this rate, the stream {{ $labels.queue }} in {{ $labels.vhost }} fills a disk within a day."
          description: "A full disk blocks every publisher. Give the stream a policy with max-age or max-length-bytes."

      - alert: QuorateMqttLimitNear
        expr: quorate_mqtt_bytes > ignoring (vhost) group_left () 0.7 * quorate_mqtt_limit_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "MQTT in {{ $labels.vhost }} has used over 70% of its room for: {{ $labels.use }}."
          description: "More will soon be refused. Raise mqtt-retained-limit, or for sessions memory-limit."

      - alert: QuorateLinkDown
        expr: quorate_link_state{state=~"failing|blocked"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The link {{ $labels.link }} in {{ $labels.vhost }} is {{ $labels.state }}, so messages wait at its source."
          description: "'quorate links list' and the console show its last error."

      - alert: QuorateCertificateExpiring
        expr: quorate_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.use }} certificate of {{ $labels.instance }} has under two weeks left."
