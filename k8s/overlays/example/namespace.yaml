apiVersion: v1
kind: Namespace
metadata:
  name: alignflow
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: alignflow-viewer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: alignflow-viewer}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: data-science}
