# The Prefect server. Its SQLite database lives on a persistent volume and allows one replica.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: prefect
spec:
  replicas: 1
  serviceName: prefect
  selector:
    matchLabels: {app.kubernetes.io/name: prefect}
  template:
    metadata:
      labels: {app.kubernetes.io/name: prefect}
    spec:
      containers:
        - name: main
          image: alignflow
          command: [prefect, server, start, --host=0.0.0.0, --port=4200, --analytics-off]
          env:
            - {name: PREFECT_HOME, value: /var/lib/prefect}
            - {name: PREFECT_SERVER_UI_STATIC_DIRECTORY, value: /tmp/ui}
            - {name: PREFECT_SERVER_UI_API_URL, value: /api}
            - name: PREFECT_SERVER_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: alignflow-prefect, key: auth}
          ports:
            - {name: http, containerPort: 4200}
          startupProbe:
            httpGet: {port: http, path: /api/health}
            failureThreshold: 30
          readinessProbe:
            httpGet: {port: http, path: /api/ready}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {port: http, path: /api/health}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: database, mountPath: /var/lib/prefect}
  volumeClaimTemplates:
    - metadata:
        name: database
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: prefect
spec:
  selector: {app.kubernetes.io/name: prefect}
  ports:
    - {name: http, port: 4200, targetPort: http}
