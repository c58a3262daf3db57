# A fixed number of workers: the operator's autoscaler retires workers that are still busy.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: alignflow
spec:
  scheduler:
    spec:
      serviceAccountName: alignflow
      enableServiceLinks: false
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          image: alignflow
          command: [dask, scheduler, --host=$(POD_IP), --port=8786, --no-dashboard]
          env:
            - &pod-ip
              name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # Tasks bound their own memory, so a worker that dies was seldom killed by its task.
            - {name: DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES, value: "10"}
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: tmp, mountPath: /tmp}
      volumes: &volumes
        - {name: tmp, emptyDir: {}}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: alignflow
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 2
    spec:
      serviceAccountName: alignflow
      enableServiceLinks: false
      securityContext: *pod-security
      containers:
        - name: main
          image: alignflow
          # The operator sets DASK_WORKER_NAME and DASK_SCHEDULER_ADDRESS.
          command:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --host=$(POD_IP)
            - --nthreads=$(CORES)
            - --memory-limit=$(MEMORY_BYTES)
            - --no-dashboard
          env:
            - *pod-ip
            # Dask's limits are read from the pod's, so the two cannot drift apart.
            - name: CORES
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
            - name: MEMORY_BYTES
              valueFrom:
                resourceFieldRef: {resource: requests.memory}
            # A paused worker would never resume: what it holds is a cache that Dask cannot spill.
            - {name: DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE, value: "False"}
          envFrom:
            - configMapRef: {name: alignflow-storage}
            - secretRef: {name: alignflow-storage}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext: *container-security
          volumeMounts: *mounts
      volumes: *volumes
