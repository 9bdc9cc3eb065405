apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: quorate
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: quorate
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: quorate
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 5672
        - port: 5552
        - port: 15672
    - ports:
        - port: 25672
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: quorate
              app.kubernetes.io/instance: quorate
