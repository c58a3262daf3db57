apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - access.yaml
  - dask.yaml
  - network.yaml
  - once.yaml
  - prefect.yaml
  - schedule.yaml

configMapGenerator:
  - name: alignflow-job
    files: [job.toml]
  - name: alignflow-storage
    literals: [AWS_DEFAULT_REGION=us-east-1]

patches:
  - path: patches/client.yaml
    target: {kind: Deployment|Job}
  - path: patches/hardening.yaml
    target: {kind: Deployment|Job|StatefulSet}

configurations:
  - references.yaml
