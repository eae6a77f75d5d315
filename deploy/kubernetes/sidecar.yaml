# A gRPC service with opledger in front of it, in one pod. It needs Kubernetes 1.29 or later.
# docs/deploying.md explains the order of the containers and the grace period.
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
      containers:
        - name: opledger
          image: opledger:0.2.0
          args:
            - serve
            - --upstream=127.0.0.1:9090
            # Only behind a gateway that authenticates callers and overwrites this header.
            - --caller=header:x-user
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
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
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
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c}
