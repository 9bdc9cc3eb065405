apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quorate
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: quorate
spec:
  # Before lowering this, remove the members with 'quorate cluster remove'.
  replicas: 3
  serviceName: quorate-peers
  # No pod becomes ready alone.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: quorate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: quorate
        app.kubernetes.io/instance: quorate
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # QUORATE_STOP_WAIT, and a minute for the stop itself
      terminationGracePeriodSeconds: 86460
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: quorate
              app.kubernetes.io/instance: quorate
        # Two pods share a host only once every host has one. A host that is tainted against them does not count.
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: quorate
              app.kubernetes.io/instance: quorate
      containers:
        - name: quorate
          image: quorate:0.1.0
          imagePullPolicy: IfNotPresent
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: QUORATE_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            # Empty before Kubernetes 1.35, which counts as unset.
            - name: QUORATE_ZONE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
            # The founders. Further pods join through them, so this stays as it is.
            - name: QUORATE_PEERS
              value: >-
                quorate-0=quorate-0.quorate-peers.$(POD_NAMESPACE).svc:25672,
                quorate-1=quorate-1.quorate-peers.$(POD_NAMESPACE).svc:25672,
                quorate-2=quorate-2.quorate-peers.$(POD_NAMESPACE).svc:25672
            # Stream clients are sent to this host too, unless QUORATE_STREAM_ADVERTISE names another.
            - name: QUORATE_CLUSTER_ADVERTISE
              value: $(QUORATE_NODE_NAME).quorate-peers.$(POD_NAMESPACE).svc:25672
            # The brackets suit IPv4 and IPv6 alike.
            - {name: QUORATE_CLUSTER_LISTEN, value: "[$(POD_IP)]:25672"}
            - {name: QUORATE_CLUSTER_SECRET_FILE, value: /etc/quorate/secrets/cluster-secret}
            # A rollout goes on while another pod is down, so the node serves on until the others can spare it.
            - {name: QUORATE_STOP_WAIT, value: 86400s}
            - {name: QUORATE_ADMIN_USER, value: admin}
            - {name: QUORATE_ADMIN_PASSWORD_FILE, value: /etc/quorate/secrets/admin-password}
            # For 'kubectl exec POD -- quorate ...'
            - {name: QUORATE_USER, value: admin}
            - {name: QUORATE_PASSWORD_FILE, value: /etc/quorate/secrets/admin-password}
          ports:
            - {name: amqp, containerPort: 5672}
            - {name: stream, containerPort: 5552}
            - {name: http, containerPort: 15672}
            - {name: metrics, containerPort: 15692}
            - {name: cluster, containerPort: 25672}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
            terminationGracePeriodSeconds: 30
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
            # A process that hangs is not worth the pod's long wait.
            terminationGracePeriodSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          lifecycle:
            # The Service stops sending new clients before the node stops taking them.
            preStop:
              exec: {command: [sleep, "3"]}
          # The node sizes its threads and its memory alarm by the limits.
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: 2, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/quorate}
            - {name: secrets, mountPath: /etc/quorate/secrets, readOnly: true}
      volumes:
        - name: secrets
          secret:
            secretName: quorate
            defaultMode: 288 # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
