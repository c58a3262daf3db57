# Runs the job now, so that the first model does not wait for the schedule.
apiVersion: batch/v1
kind: Job
metadata:
  name: alignflow-once
spec:
  backoffLimit: 6  # Each try carries on from the last one's fuds.
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: alignflow-once
        app.kubernetes.io/component: client
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: alignflow
          command: [alignflow, run, /etc/alignflow/job.toml, --json]
