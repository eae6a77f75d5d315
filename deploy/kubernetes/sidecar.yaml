# A gRPC service with opledger in front of it, in one pod. It needs Kubernetes 1.29 or later.
# docs/reference/production.md explains the order of the containers and the grace period.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # 5 s of preStop, the longest timeout, 3 times --db-timeout, 15 s for the ports and the last
      # spans, and 25 s for your service. Raise it with any timeout, also one in the policy file.
      terminationGracePeriodSeconds: 120
      # Your service is the restartable init container, because Kubernetes stops those last. It must
      # outlive the proxy: a call that it drops becomes an unknown.
      initContainers:
        - name: shop
          image: shop:1.0
          restartPolicy: Always
          # Have it listen on 127.0.0.1:9090, so that no client can go round the proxy.
        # A database sidecar, such as a pooler or a cloud's connector, must outlive the proxy too, or
        # the last outcomes are lost. Make it a restartable init container, first in this list.
      containers:
        - name: opledger
          image: opledger:0.2.0
          args:
            - serve
            - --upstream=127.0.0.1:9090
            # Only behind a gateway that authenticates callers and overwrites this header. The
            # NetworkPolicy below keeps everybody else out.
            - --caller=header:x-user
            - --policy=/etc/opledger/policy.yaml
            - --timeout=60s
            - --db-timeout=5s
            - --listen=0.0.0.0:50051
            - --metrics-listen=0.0.0.0:9464
          env:
            - name: OPLEDGER_DB
              valueFrom:
                secretKeyRef: {name: opledger, key: db}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # The port opens once the ledger's tables are there, which an upgrade can delay.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          # All pods share the database. Without it they still serve the calls that have no key.
          readinessProbe:
            httpGet: {path: "/readyz?exclude=database", port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # New connections still arrive until every node has heard that the pod is leaving.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # Netty unpacks its native libraries here.
            - {name: tmp, mountPath: /tmp}
            # The whole folder, since a file that is mounted with subPath never changes.
            - {name: policy, mountPath: /etc/opledger, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: policy
          configMap: {name: shop-policy}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-policy
data:
  policy.yaml: |
    methods:
      - match: shop.Shop/PlaceOrder
        require-key: true
        label-fields: [customer, item]
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
# Whoever reaches the proxy can claim to be any x-user, and read that caller's stored answers. Put
# your own gateway and Prometheus here. It needs a network plugin that enforces such policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shop
spec:
  podSelector:
    matchLabels: {app: shop}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: gateway}
          podSelector:
            matchLabels: {app: gateway}
      ports:
        - {port: 50051}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - {port: 9464}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shop
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: shop}
