# What the scheduled job and the one-off job share. They steer; Dask's workers do the work.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: main
          env:
            - {name: PREFECT_API_URL, value: "http://prefect:4200/api"}
            - name: PREFECT_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: alignflow-prefect, key: auth}
          envFrom:
            - configMapRef: {name: alignflow-storage}
            - secretRef: {name: alignflow-storage}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: job, mountPath: /etc/alignflow, readOnly: true}
      volumes:
        - name: job
          configMap: {name: alignflow-job}
