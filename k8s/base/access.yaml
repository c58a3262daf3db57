# No pod calls the Kubernetes API, so their account has no role and no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: alignflow
automountServiceAccountToken: false
---
# For people who watch the job: status, logs and Prefect's UI. A tunnel to Dask is left out,
# since whoever reaches Dask can run code with the storage credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: alignflow-viewer
rules:
  - apiGroups: [""]
    resources: [pods, pods/log, events]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [kubernetes.dask.org]
    resources: [daskclusters, daskworkergroups]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/portforward]
    resourceNames: [prefect-0]
    verbs: [get, create]
