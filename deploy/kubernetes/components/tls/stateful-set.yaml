apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quorate
spec:
  template:
    spec:
      containers:
        - name: quorate
          env:
            - {name: QUORATE_AMQP_LISTEN, value: "off"}
            - {name: QUORATE_AMQPS_LISTEN, value: "0.0.0.0:5671"}
            - {name: QUORATE_STREAM_LISTEN, value: "off"}
            - {name: QUORATE_STREAMS_LISTEN, value: "0.0.0.0:5551"}
            # For 'kubectl exec POD -- quorate ...'
            - {name: QUORATE_HTTP_LISTEN, value: "127.0.0.1:15672"}
            - {name: QUORATE_HTTPS_LISTEN, value: "0.0.0.0:15671"}
            - {name: QUORATE_TLS_CERT_FILE, value: /etc/quorate/tls/tls.crt}
            - {name: QUORATE_TLS_KEY_FILE, value: /etc/quorate/tls/tls.key}
            - {name: QUORATE_CLUSTER_TLS_CERT_FILE, value: /etc/quorate/tls/tls.crt}
            - {name: QUORATE_CLUSTER_TLS_KEY_FILE, value: /etc/quorate/tls/tls.key}
            - {name: QUORATE_CLUSTER_TLS_CA_FILE, value: /etc/quorate/tls/ca.crt}
          ports:
            - {name: amqps, containerPort: 5671}
            - {name: streams, containerPort: 5551}
            - {name: https, containerPort: 15671}
            - {containerPort: 5672, $patch: delete}
            - {containerPort: 5552, $patch: delete}
            - {containerPort: 15672, $patch: delete}
          startupProbe:
            httpGet: {port: https, scheme: HTTPS}
          livenessProbe:
            httpGet: {port: https, scheme: HTTPS}
          readinessProbe:
            httpGet: {port: https, scheme: HTTPS}
          volumeMounts:
            - {name: tls, mountPath: /etc/quorate/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: quorate-tls
            defaultMode: 288 # 0440
