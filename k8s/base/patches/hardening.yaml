# The "restricted" Pod Security Standard, a read-only root and no access to the Kubernetes API.
# Patches cannot merge into a DaskCluster, so dask.yaml says the same for its pods.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      serviceAccountName: alignflow
      # Kubernetes would set PREFECT_PORT and the like, which Prefect may take for settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}  # Home, the Numba cache and scratch files.
      volumes:
        - {name: tmp, emptyDir: {}}
