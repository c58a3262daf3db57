# Registers the job with Prefect, and starts each run when it is due.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: alignflow-schedule
spec:
  replicas: 1
  # A pod pauses the schedule as it stops, so it must stop before its successor starts.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: alignflow-schedule}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: alignflow-schedule
        app.kubernetes.io/component: client
    spec:
      containers:
        - name: main
          image: alignflow
          command: [alignflow, schedule, /etc/alignflow/job.toml]
