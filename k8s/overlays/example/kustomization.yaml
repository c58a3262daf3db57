# A nightly model of the files in a bucket, on an S3 server inside the cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: alignflow

resources:
  - ../../base
  - namespace.yaml

images:
  - {name: alignflow, newName: registry.example.com/alignflow, newTag: 0.1.0}

configMapGenerator:
  - name: alignflow-job
    behavior: replace
    files: [job.toml]
  - name: alignflow-storage
    behavior: merge
    literals: [AWS_ENDPOINT_URL=http://minio.storage:9000]

patches:
  - target: {kind: DaskCluster}
    patch: |
      - {op: replace, path: /spec/worker/replicas, value: 4}
      - op: replace
        path: /spec/worker/spec/containers/0/resources
        value:
          requests: {cpu: "2", memory: 8Gi}
          limits: {memory: 8Gi}
  - target: {kind: NetworkPolicy, name: storage}
    patch: |
      - op: replace
        path: /spec/egress/0
        value:
          to:
            - namespaceSelector:
                matchLabels: {kubernetes.io/metadata.name: storage}
          ports:
            - {port: 9000}
